#pragma once

#include "core/shared_jobs.hpp"

namespace baton::files {

/// The threads that wait for disks. Jobs are grouped by disk, so one that hangs cannot take them
/// all.
struct Disks {
  // The threads mostly wait, so their number need not follow the cores.
  static constexpr ThreadPool::Size pool_size{.threads = 128};
  static constexpr std::size_t jobs_per_disk = 32;

  explicit Disks(EventLoop& loop)
      : reads(loop, pool_size, jobs_per_disk), checks(loop, pool_size, jobs_per_disk) {}

  SharedJobs reads;
  /// For asking a remote file system about a cached file, which must not queue behind its reads.
  SharedJobs checks;
};

}  // namespace baton::files
