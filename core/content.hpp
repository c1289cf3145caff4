#pragma once

#include <cstdint>
#include <ctime>
#include <memory>

#include <string>
#include <vector>

#include "core/clock.hpp"
#include "core/fd.hpp"
#include "core/shared_bytes.hpp"

namespace baton {

/// What is known about one version of a large file. It outlives any one descriptor for it.
struct FileFacts {
  struct WarmChunk {
    std::uint64_t index = 0;
    TimePoint until;
  };

  std::uint64_t size = 0;
  timespec modified{};
  std::string head;  // Its first and last few bytes.
  std::string tail;
  /// Any call on the file may wait for a network or another process, even if it is cached.
  bool is_remote = false;
  bool is_in_memory = false;  // As on tmpfs.
  std::uint64_t disk = 0;     // The device of its root.

  // For the loop's thread only.
  std::vector<WarmChunk> warm_chunks;  // Those believed to be in the page cache.
  bool can_probe = true;               // Whether its file system has RWF_NOWAIT.
};

/// Bytes that many responses can share: in memory, or in an open file.
struct Content : SharedBytes {
  UniqueFd file;
  std::shared_ptr<FileFacts> facts;
  /// Released with the bytes, for whoever keeps count of memory.
  mutable std::shared_ptr<void> receipt;

  /// Whether the file still holds the bytes that it was opened with. Appending leaves them intact.
  bool file_is_intact() const;
};

/// A span of shared bytes, or a slice of a file.
struct Piece {
  std::shared_ptr<const Content> content;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  bool in_file() const { return content && content->file; }
};

Piece make_piece(std::string bytes);

}  // namespace baton
