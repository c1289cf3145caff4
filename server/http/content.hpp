#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/fd.hpp"
#include "core/shared_bytes.hpp"

namespace baton {

namespace files {
struct FileFacts;
}

/// Bytes that many responses can share: in memory, or in an open file.
struct Content : SharedBytes {
  UniqueFd file;
  std::shared_ptr<files::FileFacts> facts;  // Of that file. Only files/ looks inside.
};

/// A span of shared bytes, or a slice of a file.
struct Piece {
  std::shared_ptr<const Content> content;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  bool in_file() const { return content && content->file; }
};

inline Piece make_piece(std::string bytes) {
  auto content = std::make_shared<Content>();
  content->bytes = std::move(bytes);
  const std::size_t size = content->bytes.size();
  return {std::move(content), 0, size};
}

}  // namespace baton
