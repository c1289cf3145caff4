#pragma once

#include <memory>

#include "server/files/digest.hpp"
#include "server/files/file_facts.hpp"
#include "server/files/file_system.hpp"
#include "server/http/file.hpp"

namespace baton::files {

using FilePointer = std::shared_ptr<const http::File>;

/// The state of hashing a whole file. If more is appended, only that needs reading.
struct Digest {
  Hasher hasher;
  Utf8Check utf8;
};

/// One version of a file as it was loaded, and what it takes to tell whether that is still so.
struct Snapshot {
  /// If the bytes stay on disk, this has no descriptor: see OpenFiles.
  FilePointer file;
  FileVersion version;
  Origin origin;
  /// False if the file had just changed: it could change again and keep the same timestamps.
  bool is_settled = false;
  /// Whether it was made sure that no slow write was under way, which only a thread can do.
  bool waited_for_write = false;
  bool lost_charset = false;  // Its media type said UTF-8, and its bytes are not.
  bool is_spelling_checked = false;
  std::shared_ptr<const Digest> digest;  // Null if it is small, or too large to hash.

  bool is_on_disk() const { return file->content->facts != nullptr; }
};

}  // namespace baton::files
