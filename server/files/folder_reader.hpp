#pragma once

#include <dirent.h>

#include <cerrno>
#include <memory>
#include <string_view>

#include "core/fd.hpp"
#include "server/files/error.hpp"

namespace baton::files {

/// The entries of an open folder, without "." and "..". It may wait for the disk.
class FolderReader {
 public:
  explicit FolderReader(UniqueFd folder) : stream_(::fdopendir(folder.get()), ::closedir) {
    if (stream_) {
      folder.release();
    } else {
      error_ = Error::from_errno(errno);
    }
  }

  /// Null at the end, or after an error.
  const dirent* next() {
    while (!error_) {
      errno = 0;
      const dirent* entry = ::readdir(stream_.get());
      if (entry == nullptr && errno != 0) error_ = Error::from_errno(errno);
      const std::string_view name = entry != nullptr ? entry->d_name : "";
      if (name != "." && name != "..") return entry;
    }
    return nullptr;
  }

  Error error() const { return error_; }

 private:
  std::unique_ptr<DIR, int (*)(DIR*)> stream_;
  Error error_;
};

}  // namespace baton::files
