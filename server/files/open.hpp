#pragma once

#include <optional>
#include <string>

#include "config/config.hpp"
#include "core/fd.hpp"
#include "server/files/file_systems.hpp"

namespace baton::files {

/// On the loop, a step that would wait for the disk gives up instead, and the pool repeats it.
enum class Thread { loop, pool };

struct Opened {
  UniqueFd fd;
  /// If there is no descriptor: an errno value. EAGAIN asks for the pool, and EXDEV means that a
  /// link leads out of the root.
  int error = 0;
  /// If a link below the root was followed: where it ended, as a path like the one asked for.
  std::string real_path;
  bool left_root = false;  // By a link, as symlinks = "any" allows.
  /// The file's, or else the root's.
  FileSystem file_system = FileSystem::remote;
  std::uint64_t root_device = 0;  // Only from the pool.
  bool can_read = true;           // If not, the descriptor is only good for fstat.
};

/// Opens `path` (normalised, with a leading slash) below `root`, by the root's rule for links.
/// The root is looked up afresh each time, so a swapped link is seen at once.
Opened open_beneath(const config::Root& root, const std::string& path, int flags, Thread thread,
                    FileSystems& file_systems);

/// A short cut for the loop, to a path that was last found on a local file system and whose root
/// is no link. Whatever goes wrong, open_beneath() has the real answer.
UniqueFd open_plain_path(const char* full_path, int flags);

/// Follows every link in `path`. Returns the path below the root where that ends, or sets errno.
std::optional<std::string> resolve_inside(const std::string& root, const std::string& path);

}  // namespace baton::files
