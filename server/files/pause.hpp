#pragma once

#include <optional>

#include "core/wait.hpp"
#include "server/files/watch_tree.hpp"

namespace baton::files {

/// Parks requests that have met a writer, until the kernel reports a change or a moment has passed.
class Pause : Pinned {
 public:
  static constexpr Duration step = 20ms;
  /// For one writer, and for all the pauses of one request.
  static constexpr Duration limit = 500ms;

  Pause(EventLoop& loop, WatchTree& watches)
      : loop_(loop), watches_(watches), timer_(loop.timers(), [this] { end(); }) {}

  bool has_begun(const Wait& wait) const { return wait.result(began_) != nullptr; }

  bool is_allowed(const Wait& wait) const {
    return !has_begun(wait) || loop_.now() - *wait.result(began_) < limit;
  }

  void park(Wait& wait) {
    if (!has_begun(wait)) wait.keep(began_, std::make_shared<TimePoint>(loop_.now()));
    parked_.add(wait);
    if (timer_.running()) return;
    timer_.start(step);
    events_.emplace(loop_, watches_.descriptor(), [this] { end(); });
  }

 private:
  void end() {
    timer_.cancel();
    watches_.look();
    parked_.wake_all();
    events_.reset();
  }

  EventLoop& loop_;
  WatchTree& watches_;
  const Key<TimePoint> began_{"pause"};
  WaitList parked_;
  Timer timer_;
  std::optional<Watch> events_;
};

}  // namespace baton::files
