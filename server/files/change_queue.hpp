#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fd.hpp"
#include "core/inotify.hpp"
#include "core/pinned.hpp"
#include "server/files/mounts.hpp"

namespace baton::files {

enum class InodeType : std::uint8_t { missing, unwatchable, file, folder, link };

/// The kernel's reports of changes: inotify for files and folders, and /proc/self/mountinfo for
/// mounts. The kernel queues a report before the call that made the change returns.
class ChangeQueue : Pinned {
 public:
  using Event = InotifyEvent;

  /// What take() found besides events.
  struct Losses {
    bool events = false;  // The queue overflowed.
    /// If something was mounted or unmounted: every mount point, from before and from after.
    std::vector<std::string> mount_points;
  };

  struct Inode {
    InodeType type = InodeType::unwatchable;
    std::uint64_t device = 0;
    std::uint64_t number = 0;
    std::uint64_t mount = 0;

    bool operator==(const Inode&) const = default;
  };

  /// It is usable once this has succeeded. The share of the user's inotify limits leaves enough
  /// for other programs if that many processes each take one.
  void take_share(std::size_t processes);

  /// For the end of the start-up line. Empty if it is usable.
  std::string remark() const;
  /// Readable while events are queued.
  int descriptor() const { return inotify_.get(); }
  std::size_t max_watches() const { return max_watches_; }

  /// Does not follow a last link. Whatever could change without an event is `unwatchable`.
  Inode examine(const std::string& path);
  Inode examine(int fd);
  /// Returns -1 on failure. All paths to one inode get the same number.
  int add_watch(const std::string& path, InodeType type);
  int add_watch(int fd);
  void remove_watch(int watch);

  /// Passes on all that was queued before this call. With nothing queued, it is one system call.
  Losses take(const std::function<void(const Event&)>& handle);

 private:
  void open(std::size_t processes);
  Inode examine(int folder, const char* path, int flags);

  std::string why_unusable_;
  std::size_t max_watches_ = 0;
  UniqueFd inotify_;
  UniqueFd mountinfo_;
  MountTable mounts_;  // As of the last take().
};

}  // namespace baton::files
