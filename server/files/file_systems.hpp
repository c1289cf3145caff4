#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace baton::files {

enum class FileSystem {
  local,   // What the kernel has cached can be had without waiting.
  memory,  // Nothing ever waits.
  remote,  // NFS, FUSE and the like: even open, stat and close may wait.
};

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
