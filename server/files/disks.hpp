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
  static constexpr std::size_t hashing_threads_per_disk = 4;

  using MakeThreads = std::function<std::unique_ptr<Executor>(ThreadPool::Size)>;

  explicit Disks(EventLoop& loop)
      : Disks(loop, [&](auto size) { return std::make_unique<ThreadPool>(loop, size); }) {}

  Disks(EventLoop& loop, const MakeThreads& make_threads)
      : reads(loop, make_threads({threads}), threads_per_disk),
        checks(loop, make_threads({threads}), threads_per_disk),
        hashes(loop, make_threads({.threads = threads, .is_background = true}),
               hashing_threads_per_disk),
        closer(make_threads({1})) {}

  SharedJobs reads;
  /// For asking a remote file system about a cached file, which must not queue behind its reads.
  SharedJobs checks;
  /// For loads that read all of a large file for its tag. From the page cache that takes only CPU
  /// time, so many at once would crowd out the loop.
  SharedJobs hashes;
  std::unique_ptr<Executor> closer;
};

}  // namespace baton::files
