#include "server/observe/status_pages.hpp"

#include <poll.h>

#include "core/channel.hpp"
#include "server/ipc/messages.hpp"

namespace baton::observe {
namespace {

constexpr int master_timeout_ms = 5000;

/// Blocks. Empty if the master does not answer.
std::string fetch_metrics(int master) try {
  auto [ours, theirs] = make_channel();
  ipc::send_short(master, {ipc::Message::Kind::wants_metrics}, std::array{theirs.get()});
  theirs.reset();
  pollfd readable{.fd = ours.get(), .events = POLLIN};
  ::poll(&readable, 1, master_timeout_ms);
  Packet packet;
  receive_packet(ours.get(), packet);
  return packet.fds.empty() ? "" : read_memory_file(packet.fds.front().get());
} catch (const std::runtime_error&) {
  return "";
}

}  // namespace

StatusPages::StatusPages(EventLoop& loop, http::Responder& responder, int master)
    : responder_(responder), master_(master), jobs_(loop, {.threads = 1}) {}

http::Response* StatusPages::respond(const http::Request& request, std::time_t now, Wait& wait) {
  const auto reply = [&](int status, std::string body = {}, std::string_view type = {}) {
    return &responder_.respond_plainly(request, status, now, std::move(body), type);
  };
  http::Target target;
  if (!parse_target(request.target, target)) return reply(400);
  if (request.method == http::Method::other) return reply(405);
  if (target.path == "/healthz") return reply(200, "ok\n");
  if (target.path == "/readyz") {
    return why_unready_.empty() ? reply(200, "ok\n") : reply(503, why_unready_ + "\n");
  }
  if (target.path != "/metrics") return reply(404);

  const Key<std::string> key{"metrics"};
  if (const auto text = wait.result(key)) {
    return text->empty() ? reply(503)
                         : reply(200, *text, "text/plain; version=0.0.4; charset=utf-8");
  }
  jobs_.run(key, wait,
            [master = master_] { return std::make_shared<std::string>(fetch_metrics(master)); });
  return nullptr;
}

}  // namespace baton::observe
