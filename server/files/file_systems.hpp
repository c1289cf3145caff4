#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace baton::files {

enum class FileSystem {
  local,    // What the kernel has cached can be had without waiting.
  layered,  // overlayfs: so can paths, but opening a file reaches a layer that we cannot see.
  memory,   // Nothing ever waits.
  remote,   // NFS, FUSE and the like: even open, stat and close may wait.
};

/// Asks no remote file system.
std::uint64_t device_of(int fd);

/// Remembers the kind of each file system, because asking can itself wait. Safe on any thread.
class FileSystems {
 public:
  /// For the loop. Nothing until the pool has met that file system.
  std::optional<FileSystem> known(int fd) const;
  /// For the pool.
  FileSystem learn(int fd);

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, FileSystem> by_device_;
};

}  // namespace baton::files
