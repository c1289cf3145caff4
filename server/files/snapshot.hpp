#pragma once

#include <memory>

#include "server/files/digest.hpp"
#include "server/files/file_facts.hpp"
#include "server/files/file_system.hpp"
#include "server/http/file.hpp"

namespace baton::files {

using FilePointer = std::shared_ptr<const http::File>;

/// One version of a file as it was loaded, and what it takes to tell whether that is still so.
struct Snapshot {
  /// If the bytes stay on disk, this has no descriptor: see OpenFiles.
  FilePointer file;
  FileVersion version;
  Origin origin;
  /// False if the file had just changed: it could change again and keep the same timestamps.
  bool is_settled = false;

  bool is_on_disk() const { return file->content->facts != nullptr; }
};

}  // namespace baton::files
