#pragma once

#include <fcntl.h>

#include <cstdint>
#include <ctime>
#include <functional>
#include <span>
#include <string>

#include "config/config.hpp"
#include "core/fd.hpp"
#include "core/file_version.hpp"
#include "core/pinned.hpp"
#include "server/files/error.hpp"

namespace baton::files {

enum class MountKind : std::uint8_t {
  local,    // What the kernel has cached can be had without waiting.
  layered,  // overlayfs: so can paths, but opening a file reaches a layer that we cannot see.
  memory,   // Nothing ever waits.
  remote,   // NFS, FUSE and all that we do not know: even open, stat and close may wait.
};

struct Status {
  enum class Type : std::uint8_t { file, folder, link, other };

  Error error;
  Type type = Type::other;
  FileVersion version;
  std::uint64_t links = 0;
  bool is_read_only = false;
};

/// A path below a root, with a leading slash, or why there is none.
struct Resolved {
  Error error;
  std::string path;
  bool ignores_case = false;  // Whether a folder on the way was seen to.
};

/// How a path was found. It decides how the path can be checked later.
struct Origin {
  /// Of the file or, if there is none, of the slowest folder on the way to it.
  MountKind mount = MountKind::remote;
  bool left_root = false;  // By a link, as symlinks = "any" allows.
  /// Where links led below the root, or the last name there if they left it. Empty without links.
  std::string link_target;

  bool followed_link() const { return !link_target.empty(); }
};

struct Opened {
  enum class Reading : std::uint8_t { normal, cached_only, impossible };

  Error error;
  UniqueFd fd;
  Origin origin;
  Reading reading = Reading::normal;
  std::uint64_t root_device = 0;  // 0 if unknown.
  bool met_mount = false;         // Whether open() came to a remote mount below a local root.
};

enum class OpenFor { reading, listing, stat };

/// All that the store, the lister and the readers of bodies ask of the kernel. Any thread may call
/// it. A `path` that comes with a root is normalised, and the root is looked up afresh, so a
/// swapped link is seen at once.
class FileSystem : Pinned {
 public:
  /// Opens `path` by the root's rule for links. It may wait for a disk.
  virtual Opened open(const config::Root& root, const std::string& path, OpenFor purpose) = 0;
  /// Fails with `would_block` rather than wait, and so do reads from the result. It is for the
  /// loop while it answers requests, and may look up a root only once for all those of a turn.
  virtual Opened try_open(const config::Root& root, const std::string& path, OpenFor purpose) = 0;
  /// A short cut to a file that was last found on a local mount, with no link even in its root.
  /// Whatever goes wrong, the other two have the real answer.
  virtual UniqueFd try_reopen(const char* full_path) = 0;

  /// Fills `buffer`. A file that ends too soon has `changed`.
  virtual Error read(int fd, std::uint64_t offset, std::span<char> buffer,
                     Opened::Reading reading = {}) = 0;
  /// Calls `take` with each name in a folder, until that returns false.
  virtual Error read_names(int folder, const std::function<bool(std::string_view)>& take) = 0;
  /// Waits until a write or truncation that is under way has ended.
  virtual void wait_for_write(int fd) = 0;
  virtual Status fstat(int fd) = 0;
  virtual Status stat(const char* full_path) = 0;
  virtual Status lstat(const char* path, int folder = AT_FDCWD) = 0;

  /// Follows every link in `path`. With the error `outside_root` comes the last name in the root.
  virtual Resolved follow_links(const std::string& root, const std::string& path) = 0;
  /// `path` as its folders list it, which differs on a file system that ignores case.
  virtual Resolved true_spelling(const std::string& root, const std::string& path) = 0;
  /// For the loop, once try_open() has found `path`: whether it is known to have no other spelling.
  virtual bool has_one_spelling(const std::string& root, const std::string& path) = 0;

  /// The clock that timestamps come from.
  virtual timespec now() = 0;

 protected:
  ~FileSystem() = default;
};

}  // namespace baton::files
