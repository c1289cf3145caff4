#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "core/clock.hpp"
#include "core/pinned.hpp"

namespace baton {

class TimerQueue;

/// A one-shot timer that can be started again. Destroying it cancels it.
/// The queue must outlive it.
class Timer : Pinned {
 public:
  Timer(TimerQueue& queue, std::function<void()> callback)
      : queue_(queue), callback_(std::move(callback)) {}
  ~Timer() { cancel(); }

  /// Counts from the start of the current turn.
  void start(Duration delay);
  /// Moving a running timer later only stores the new deadline.
  void start_at(TimePoint deadline);
  void cancel();
  bool running() const { return place_ != Place::nowhere; }

 private:
  friend class TimerQueue;
  enum class Place : std::uint8_t { nowhere, heap, due };

  TimerQueue& queue_;
  std::function<void()> callback_;
  TimePoint deadline_;
  std::uint32_t index_ = 0;  // In the list that place_ names.
  Place place_ = Place::nowhere;
};

/// A min-heap of timers. Equal deadlines fire in the order in which they were started.
class TimerQueue : Pinned {
 public:
  explicit TimerQueue(TimePoint now) : now_(now) {}

  TimePoint now() const { return now_; }
  std::optional<TimePoint> nearest_deadline() const;

  /// Sets the time and sets aside the timers that are due.
  void advance(TimePoint now);
  /// Fires those of them that have not been cancelled or restarted since.
  void fire_due();

 private:
  friend class Timer;

  struct Entry {
    TimePoint wake;  // Earlier than the timer's deadline if that was extended.
    std::uint64_t order;
    Timer* timer;

    bool before(const Entry& other) const {
      return wake != other.wake ? wake < other.wake : order < other.order;
    }
  };

  void insert(Timer& timer);
  void remove(std::size_t index);
  void settle(std::size_t index, Entry entry);
  void put(std::size_t index, const Entry& entry);

  TimePoint now_;
  std::vector<Entry> heap_;
  std::vector<Timer*> due_;
  std::uint64_t next_order_ = 0;
};

}  // namespace baton
