#include "server/ipc/stats.hpp"

namespace baton::ipc {

void SiteStats::count(int status) {
  const auto label = static_cast<std::uint64_t>(status) << status_shift;
  for (Counter& counter : statuses) {
    if (counter.get() == 0) return counter.set(label + 1);
    if ((counter.get() ^ label) >> status_shift == 0) return counter.add();
  }
}

void WorkerStats::count_duration(std::chrono::microseconds duration) {
  const auto microseconds = static_cast<std::uint64_t>(duration.count());
  std::size_t bucket = 0;
  while (bucket < duration_bounds.size() && microseconds > duration_bounds[bucket]) ++bucket;
  durations[bucket].add();
  (*this)[Total::duration_microseconds].add(microseconds);
}

}  // namespace baton::ipc
