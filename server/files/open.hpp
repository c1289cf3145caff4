#pragma once

#include <optional>
#include <string>

#include "config/config.hpp"
#include "core/fd.hpp"

namespace baton::files {

/// On the loop, a step that would wait for the disk gives up instead, and the pool repeats it.
enum class Thread { loop, pool };

struct Opened {
  UniqueFd fd;
  /// If there is no descriptor: an errno value. EAGAIN asks for the pool, and EXDEV means that a
  /// link leads out of the root.
  int error = 0;
  bool through_link = false;
};

/// Opens `path` (normalised, with a leading slash) below `root`, by the root's rule for links.
/// The root is looked up afresh each time, so a swapped link is seen at once.
Opened open_beneath(const config::Root& root, const std::string& path, int flags, Thread thread);

/// Follows every link in `path`. Returns where that ends, relative to the root; or sets errno.
std::optional<std::string> resolve_inside(const std::string& root, const std::string& path);

}  // namespace baton::files
