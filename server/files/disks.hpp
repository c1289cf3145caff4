#pragma once

#include <functional>
#include <memory>

#include "core/shared_jobs.hpp"

namespace baton::files {

/// The threads that wait for disks. Jobs are grouped by disk, so one that hangs cannot take them
/// all.
struct Disks {
  // The threads mostly wait, so their number need not follow the cores.
  static constexpr std::size_t threads = 128;
  static constexpr std::size_t threads_per_disk = 32;

  explicit Disks(EventLoop& loop)
      : Disks(loop, [&](std::size_t count) {
          return std::make_unique<ThreadPool>(loop, ThreadPool::Size{count});
        }) {}

  Disks(EventLoop& loop, const std::function<std::unique_ptr<Executor>(std::size_t)>& make_threads)
      : reads(loop, make_threads(threads), threads_per_disk),
        checks(loop, make_threads(threads), threads_per_disk),
        closer(make_threads(1)) {}

  SharedJobs reads;
  /// For asking a remote file system about a cached file, which must not queue behind its reads.
  SharedJobs checks;
  std::unique_ptr<Executor> closer;
};

}  // namespace baton::files
