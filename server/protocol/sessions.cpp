#include "server/protocol/sessions.hpp"

#include "server/protocol/http1/session.hpp"
#include "server/protocol/http2/session.hpp"

namespace baton::protocol {
namespace {

constexpr std::size_t max_spares = 256;
constexpr std::size_t max_spare_size = 64 * 1024;

}  // namespace

std::unique_ptr<Session> Sessions::open(std::string_view protocol, Handler& handler) {
  if (protocol == "h2") return std::make_unique<http2::Session>(handler, limits_, streams_);
  if (spares_.empty()) spares_.push_back(std::make_unique<http1::Session>());
  std::unique_ptr<Session> session = std::move(spares_.back());
  spares_.pop_back();
  static_cast<http1::Session&>(*session).start(handler, limits_.header_size);
  return session;
}

void Sessions::put_back(std::unique_ptr<Session> session) {
  const bool is_worth_keeping = session->is_stateless_when_idle() && spares_.size() < max_spares &&
                                session->memory_size() <= max_spare_size;
  if (is_worth_keeping) spares_.push_back(std::move(session));
}

}  // namespace baton::protocol
