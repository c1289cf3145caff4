#pragma once

#include "core/content.hpp"
#include "core/shared_jobs.hpp"

namespace baton::files {

/// The thread pools that wait for disks. Work for a disk that has proved slow has a pool of its
/// own, so that it cannot take all the threads from the others.
class Disks : Pinned {
 public:
  /// Whether work that took this long marks its disk as slow.
  static bool is_slow(TimePoint::duration taken) { return taken > 50ms; }

  explicit Disks(EventLoop& loop)
      : quick_(loop, pool_size), slow_(loop, pool_size), checks_(loop, pool_size) {}

  SharedJobs& for_reading(bool was_slow) { return was_slow ? slow_ : quick_; }
  /// For asking a remote file system about a cached file, which must not queue behind its reads.
  SharedJobs& for_checking() { return checks_; }

 private:
  // The threads mostly wait, so their number need not follow the cores.
  static constexpr ThreadPool::Size pool_size{.threads = 32, .jobs = 64};

  SharedJobs quick_;
  SharedJobs slow_;
  SharedJobs checks_;
};

}  // namespace baton::files
