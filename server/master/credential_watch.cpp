#include "server/master/credential_watch.hpp"

namespace baton::master {
namespace {

constexpr Duration poll_interval = 1s;

}  // namespace

CredentialWatch::CredentialWatch(EventLoop& loop, std::function<void()> on_change)
    : on_change_(std::move(on_change)), timer_(loop.timers(), [this] { poll(); }) {}

void CredentialWatch::watch(Versions as_read) {
  last_seen_ = handled_ = std::move(as_read);
  timer_.cancel();
  if (!handled_.empty()) timer_.start(poll_interval);
}

void CredentialWatch::poll() {
  timer_.start(poll_interval);
  Versions now;
  for (const auto& [path, version] : handled_) now[path] = FileVersion::of(path);
  if (std::exchange(last_seen_, now) != now || now == handled_) return;
  handled_ = std::move(now);
  on_change_();
}

}  // namespace baton::master
