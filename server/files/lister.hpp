#pragma once

#include "server/files/store.hpp"

namespace baton::files {

/// Reads and renders folders on threads. A listing is made afresh for each turn that asks, because
/// a folder's timestamps do not show changes to its files.
///
/// A small folder is just another read of its disk. One that proves large starts again in a queue
/// of its own, where a disk has one at a time, and only if the memory budget has room for it.
class Lister : Pinned {
 public:
  /// Jobs use `file_system`, so it must outlive this and `disks`.
  Lister(EventLoop& loop, FileSystem& file_system, Disks& disks, Store& store, FileCache& cache);

  /// As http::Services::list.
  http::Found list(const http::Lookup& lookup, const http::FolderView& view, Wait& wait);

 private:
  enum class Size { small, large };

  http::Found park(const std::string& key, Size size, const http::Lookup& lookup,
                   const http::FolderView& view, Wait& wait);
  http::Found share(const std::string& key, const http::Found& page);

  FileSystem& file_system_;
  Disks& disks_;
  Store& store_;
  FileCache& cache_;
  SharedJobs large_jobs_;
};

}  // namespace baton::files
