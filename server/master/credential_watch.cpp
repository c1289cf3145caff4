#include "server/master/credential_watch.hpp"

namespace baton::master {
namespace {

constexpr Duration poll_interval = 1s;
constexpr int polls_between_tries = 30;

}  // namespace

CredentialWatch::CredentialWatch(EventLoop& loop, std::function<void()> on_change)
    : on_change_(std::move(on_change)), timer_(loop.timers(), [this] { poll(); }) {}

void CredentialWatch::watch(Versions as_read) {
  last_seen_ = applied_ = std::move(as_read);
  timer_.cancel();
  if (!applied_.empty()) timer_.start(poll_interval);
}

void CredentialWatch::poll() {
  timer_.start(poll_interval);
  Versions now;
  for (const auto& [path, version] : applied_) now[path] = FileVersion::of(path);
  polls_unchanged_ =
      std::exchange(last_seen_, now) == now ? (polls_unchanged_ + 1) % polls_between_tries : 0;
  if (now != applied_ && polls_unchanged_ == 1) on_change_();
}

}  // namespace baton::master
