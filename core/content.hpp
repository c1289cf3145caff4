#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <string>

#include "core/fd.hpp"

namespace baton {

/// Bytes that many responses can share: in memory, or in an open file.
struct Content {
  std::string bytes;

  UniqueFd file;
  // The file as it was when it was opened.
  std::uint64_t file_size = 0;
  timespec file_modified{};
  std::string file_head;  // Its first and last few bytes.
  std::string file_tail;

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
