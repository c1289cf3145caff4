#include "core/timer_queue.hpp"

namespace baton {

void Timer::start(Duration delay) {
  start_at(queue_.now() + delay);
}

void Timer::start_at(TimePoint deadline) {
  deadline_ = deadline;
  if (place_ == Place::heap && queue_.heap_[index_].wake <= deadline) return;
  cancel();
  queue_.insert(*this);
}

void Timer::cancel() {
  if (place_ == Place::heap) queue_.remove(index_);
  if (place_ == Place::due) queue_.due_[index_] = nullptr;
  place_ = Place::nowhere;
}

std::optional<TimePoint> TimerQueue::nearest_deadline() const {
  if (heap_.empty()) return std::nullopt;
  return heap_.front().wake;
}

void TimerQueue::advance(TimePoint now) {
  now_ = now;
  while (!heap_.empty() && heap_.front().wake <= now) {
    const Entry first = heap_.front();
    remove(0);
    if (first.timer->deadline_ > first.wake) {
      insert(*first.timer);
      continue;
    }
    first.timer->place_ = Timer::Place::due;
    first.timer->index_ = static_cast<std::uint32_t>(due_.size());
    due_.push_back(first.timer);
  }
}

void TimerQueue::fire_due() {
  for (Timer* timer : due_) {
    if (timer == nullptr) continue;
    timer->place_ = Timer::Place::nowhere;
    // A copy, because a callback may destroy its own timer.
    const std::function<void()> callback = timer->callback_;
    callback();
  }
  due_.clear();
}

void TimerQueue::insert(Timer& timer) {
  timer.place_ = Timer::Place::heap;
  heap_.emplace_back();
  settle(heap_.size() - 1, {timer.deadline_, next_order_++, &timer});
}

void TimerQueue::remove(std::size_t index) {
  const Entry last = heap_.back();
  heap_.pop_back();
  if (index < heap_.size()) settle(index, last);
}

/// Moves the hole at `index` up or down to where `entry` belongs.
void TimerQueue::settle(std::size_t index, Entry entry) {
  while (index > 0 && entry.before(heap_[(index - 1) / 2])) {
    put(index, heap_[(index - 1) / 2]);
    index = (index - 1) / 2;
  }
  for (std::size_t child = 2 * index + 1; child < heap_.size(); child = 2 * index + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].before(heap_[child])) ++child;
    if (!heap_[child].before(entry)) break;
    put(index, heap_[child]);
    index = child;
  }
  put(index, entry);
}

void TimerQueue::put(std::size_t index, const Entry& entry) {
  heap_[index] = entry;
  entry.timer->index_ = static_cast<std::uint32_t>(index);
}

}  // namespace baton
