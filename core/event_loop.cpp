#include "core/event_loop.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <span>

namespace baton {
namespace {

// Bounds the length of a turn. epoll reports the rest first next time.
constexpr std::size_t max_events_per_turn = 256;

UniqueFd open_signal_fd(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return UniqueFd(checked(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
}

}  // namespace

EventLoop::EventLoop(Clock clock)
    : clock_(clock),
      epoll_(checked(::epoll_create1(EPOLL_CLOEXEC), "cannot create an event loop")),
      timers_(clock()),
      events_(max_events_per_turn) {}

void EventLoop::watch(int fd, std::uint32_t events, Watcher& watcher) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  checked(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "cannot watch a descriptor");
  const auto index = static_cast<std::size_t>(fd);
  if (index >= watchers_.size()) watchers_.resize(index + 1);
  watchers_[index] = &watcher;
  ++watcher_count_;
}

void EventLoop::change_events(int fd, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  checked(::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event), "cannot watch a descriptor");
}

void EventLoop::unwatch(int fd) {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  forget(fd);
}

void EventLoop::close_later(UniqueFd fd) {
  forget(fd.get());
  closing_.push_back(std::move(fd));
}

void EventLoop::forget(int fd) {
  const auto index = static_cast<std::size_t>(fd);
  if (index >= watchers_.size() || watchers_[index] == nullptr) return;
  watchers_[index] = nullptr;
  --watcher_count_;
}

void EventLoop::run() {
  while (!stopped_ && (watcher_count_ > 0 || poll_timeout() >= 0)) run_once();
  stopped_ = false;
}

int EventLoop::poll_timeout() const {
  if (skip_wait_ || !posted_.empty() || !closing_.empty()) return 0;
  const auto deadline = timers_.nearest_deadline();
  if (!deadline) return -1;
  // Rounding down would spin through the last millisecond.
  const Duration left = std::chrono::ceil<Duration>(*deadline - clock_());
  return static_cast<int>(std::clamp<Duration::rep>(left.count(), 0, INT_MAX));
}

void EventLoop::turn(int timeout) {
  const int count =
      ::epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), timeout);
  if (count < 0 && errno != EINTR) throw_errno("epoll_wait");

  ++turn_number_;

  running_.swap(posted_);
  timers_.advance(clock_());

  for (const auto& event : std::span(events_).first(static_cast<std::size_t>(std::max(count, 0)))) {
    Watcher* watcher = watchers_[static_cast<std::size_t>(event.data.fd)];
    if (watcher != nullptr) watcher->on_ready(event.events);
  }
  skip_wait_ = false;
  if (after_poll_) after_poll_();
  for (const Callback& callback : running_) callback();
  running_.clear();
  timers_.fire_due();
  closing_.clear();
}

Watch::Watch(EventLoop& loop, int fd, EventLoop::Callback callback, std::uint32_t events)
    : loop_(loop), fd_(fd), callback_(std::move(callback)) {
  loop.watch(fd, events, *this);
}

void Watch::on_ready(std::uint32_t /*events*/) {
  const EventLoop::Callback callback = callback_;  // Outlives this object.
  callback();
}

SignalWatch::SignalWatch(EventLoop& loop, std::initializer_list<int> signals,
                         std::function<void(int)> callback)
    : fd_(open_signal_fd(signals)),
      callback_(std::move(callback)),
      watch_(loop, fd_.get(), [this] { deliver(); }) {}

void SignalWatch::deliver() {
  signalfd_siginfo info{};
  while (::read(fd_.get(), &info, sizeof info) > 0) callback_(static_cast<int>(info.ssi_signo));
}

}  // namespace baton
