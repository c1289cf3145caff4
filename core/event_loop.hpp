#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <vector>

#include "core/clock.hpp"
#include "core/fd.hpp"
#include "core/pinned.hpp"
#include "core/timer_queue.hpp"

namespace baton {

class Watcher {
 public:
  /// `events` are epoll's flags.
  virtual void on_ready(std::uint32_t events) = 0;

 protected:
  ~Watcher() = default;
};

/// A single-threaded epoll loop. One turn has these phases:
///
///  1. Wait for descriptors, until the nearest timer at most, and not at all if work is pending.
///  2. Read the clock, and set aside the posted callbacks and the timers that are now due.
///  3. Tell the watchers of ready descriptors. Signals arrive here.
///  4. Call the after-poll hook, where work that watchers only noted is done in one batch.
///  5. Run the callbacks set aside in 2, then the timers. What they add waits for the next turn.
///  6. Close the descriptors given to close_later().
class EventLoop : Pinned {
 public:
  using Callback = std::function<void()>;

  explicit EventLoop(Clock clock = steady_now);

  /// `watcher` must live until unwatch() or close_later(). Throws if the kernel refuses.
  void watch(int fd, std::uint32_t events, Watcher& watcher);
  void change_events(int fd, std::uint32_t events);
  /// Takes effect at once, even for events of the current turn.
  void unwatch(int fd);
  /// Closes `fd` when the turn ends, so that its number is not reused while events for it remain.
  /// If another process holds the same open file, unwatch() it first: epoll would keep it.
  void close_later(UniqueFd fd);

  void post(Callback callback) { posted_.push_back(std::move(callback)); }
  void set_after_poll(Callback hook) { after_poll_ = std::move(hook); }
  /// Makes sure that the after-poll hook runs again before the loop waits.
  void skip_next_wait() { skip_wait_ = true; }

  /// Runs until stop(), or until there is no watcher, timer or posted callback.
  void run();
  void run_once() { turn(poll_timeout()); }
  void run_without_waiting() { turn(0); }
  /// Makes run() return when the current turn is complete.
  void stop() { stopped_ = true; }

  TimerQueue& timers() { return timers_; }
  /// The time at the start of the current turn.
  TimePoint now() const { return timers_.now(); }
  /// For what must be finer than a turn, such as the time of a round trip.
  TimePoint read_clock() const { return clock_(); }
  /// Counts from 1.
  std::uint64_t turn_number() const { return turn_number_; }
  /// How long the next turn would wait, in milliseconds; -1 is without limit.
  int poll_timeout() const;

 private:
  void turn(int timeout);
  void forget(int fd);

  Clock clock_;
  UniqueFd epoll_;
  TimerQueue timers_;
  std::vector<Watcher*> watchers_;  // By descriptor.
  std::size_t watcher_count_ = 0;
  std::vector<epoll_event> events_;
  std::vector<Callback> posted_;
  std::vector<Callback> running_;
  std::vector<UniqueFd> closing_;
  Callback after_poll_;
  std::uint64_t turn_number_ = 0;
  bool skip_wait_ = false;
  bool stopped_ = false;
};

/// Calls a function whenever a descriptor is ready, for as long as this object lives.
/// The descriptor must stay open that long. The function may destroy the watch.
class Watch final : Pinned, Watcher {
 public:
  Watch(EventLoop& loop, int fd, EventLoop::Callback callback, std::uint32_t events = EPOLLIN);
  ~Watch() { loop_.unwatch(fd_); }

 private:
  void on_ready(std::uint32_t events) override;

  EventLoop& loop_;
  int fd_;
  EventLoop::Callback callback_;
};

/// Delivers signals as events. They stay blocked afterwards, so none is lost across an exec.
/// Make this before starting threads, which inherit the mask.
class SignalWatch : Pinned {
 public:
  SignalWatch(EventLoop& loop, std::initializer_list<int> signals,
              std::function<void(int)> callback);

 private:
  void deliver();

  UniqueFd fd_;
  std::function<void(int)> callback_;
  Watch watch_;
};

}  // namespace baton
