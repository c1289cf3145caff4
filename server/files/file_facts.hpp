#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/clock.hpp"
#include "core/file_version.hpp"
#include "server/http/content.hpp"

namespace baton::files {

/// What is known about one version of a file whose bytes stay on disk. It outlives any one
/// descriptor for it.
struct FileFacts {
  struct WarmChunk {
    std::uint64_t index = 0;
    TimePoint until;
  };

  std::uint64_t size = 0;
  FileVersion::Time modified;
  std::string head;  // Its first and last few bytes.
  std::string tail;
  /// Any call on the file may wait for a network or another process, even if it is cached.
  bool is_remote = false;
  bool is_in_memory = false;  // As on tmpfs.
  std::uint64_t disk = 0;     // Its group of jobs.

  // For the loop's thread only.
  std::vector<WarmChunk> warm_chunks;  // Those believed to be in the page cache.
  bool can_probe = true;               // Whether its file system has RWF_NOWAIT.
};

/// Whether an open file still holds the bytes that it was opened with. Appending leaves them so.
bool file_is_intact(const Content& content);

}  // namespace baton::files
