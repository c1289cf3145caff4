#pragma once

#include <cstdint>
#include <string>

#include "config/config.hpp"
#include "core/file_version.hpp"
#include "server/files/open.hpp"
#include "server/files/secrets.hpp"
#include "server/http/file.hpp"

namespace baton::files {

struct Loaded {
  http::Found found;
  int error = 0;  // The errno value behind a result that is no file or folder.

  FileVersion version;
  /// False if the file had just changed: it could change again and keep the same timestamps.
  bool settled = false;
  bool left_root = false;
  FileSystem file_system = FileSystem::remote;
  std::uint64_t root_device = 0;  // 0 if unknown.

  /// Whether the loop may stat this path.
  bool is_local() const { return file_system != FileSystem::remote; }
};

struct LoadRequest {
  config::Root root;
  std::string path;
  std::string media_type;
  http::Coding coding{};
  // Larger bodies stay on disk.
  std::uint64_t max_size_in_memory = 0;
  // The same, for a file that is dear to open again, or that has just changed and may again.
  std::uint64_t max_awkward_size_in_memory = 0;
  const Secrets* secrets = nullptr;
  FileSystems* file_systems = nullptr;
  /// An earlier result. If the file is still the same, it is not read again.
  Loaded known;
};

/// Finds out what a path holds now. Length, tag and bytes all come from one version of the file.
/// On the loop it gives `not_yet` rather than wait for the disk. Safe on any thread.
Loaded load(const LoadRequest& request, Thread thread);

/// Gives a large file its descriptor back, if that is quickly done and the file is unchanged.
bool reopen(const char* full_path, Loaded& loaded);
/// Whether it is a large file whose descriptor has been closed.
bool lacks_descriptor(const Loaded& loaded);
/// A copy of a large file with another descriptor, or with none.
std::shared_ptr<const http::File> with_descriptor(const http::File& file, UniqueFd fd);

/// The result for an errno value.
Loaded failure(int error);

/// A file that exists only in memory.
std::shared_ptr<http::File> make_file(std::string bytes, std::string media_type,
                                      std::time_t modified = 0, http::Coding coding = {});

}  // namespace baton::files
