#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "server/files/policy.hpp"
#include "server/files/snapshot.hpp"

namespace baton::files {

/// It owns all that it needs, so a thread may use it while the config changes.
struct LoadRequest {
  config::Root root;
  std::string path;
  std::shared_ptr<const Policy> policy;
  std::string media_type;
  bool is_type_unknown = false;  // Its content then decides whether it is compressed.
  http::Coding coding{};
  /// Larger files stay on disk.
  std::uint64_t max_size_in_memory = 0;
  /// The same for a file that is cheap to open again, and has settled.
  std::uint64_t max_local_size_in_memory = 0;
  /// From an earlier load under the same generation of the policy, if any.
  /// What is still the same is not read again.
  Snapshot previous;
  FilePointer previous_open;  // Its file with a descriptor, if that is still open.
  /// Whether its bytes may have changed under the same timestamps.
  bool doubts_previous = false;
  /// What an earlier attempt gave as Loaded::hashing_disk. Without it, no such file is read.
  std::optional<std::uint64_t> hashing_disk;
};

struct Loaded {
  static Loaded failure(Error error) { return {{error.outcome(), nullptr, error.reason()}, error}; }

  http::Found found{http::Found::Kind::unavailable};  // A file here is ready to be sent.
  Error error;
  Snapshot snapshot;              // Without a file, only its origin is set.
  bool extends_previous = false;  // Whether it starts with all of the previous version, or is that.
  std::uint64_t root_device = 0;
  bool met_mount = false;  // As in Opened.
  /// With `would_block`: this is a large file that has to be hashed, and is on that local disk.
  std::optional<std::uint64_t> hashing_disk;
};

/// Finds out what a path holds now. Length, tag and bytes all come from one version of the file.
Loaded load(FileSystem& file_system, const LoadRequest& request);
/// The same for the loop: rather than wait, it fails with `would_block`.
Loaded try_load(FileSystem& file_system, const LoadRequest& request);

/// The path by which guards know what was opened, or an empty one if that is the path asked for.
Resolved real_path_of(FileSystem& file_system, const LoadRequest& request, const Origin& origin);

/// A copy of a file whose bytes are on disk, that can be sent.
FilePointer with_descriptor(const http::File& file, UniqueFd fd);

}  // namespace baton::files
