#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

namespace baton {

/// What stat can tell of which file this is, and of whether it has changed.
struct FileVersion {
  FileVersion() = default;
  explicit FileVersion(const struct stat& status)
      : device(status.st_dev),
        inode(status.st_ino),
        size(static_cast<std::uint64_t>(status.st_size)),
        modified{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
        changed{status.st_ctim.tv_sec, status.st_ctim.tv_nsec} {}

  /// All zeros if there is no such file.
  static FileVersion of(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 ? FileVersion(status) : FileVersion();
  }

  bool operator==(const FileVersion&) const = default;

  struct Time {
    std::int64_t seconds = 0;
    std::int64_t nanoseconds = 0;
    bool operator==(const Time&) const = default;
  };

  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  Time modified;
  Time changed;
};

}  // namespace baton
