#include "server/files/change_queue.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <stdexcept>

namespace baton::files {
namespace {

// Only this kernel changes these, and only by calls that raise events. ZFS is not among them,
// because a rollback or a received snapshot raises none.
constexpr std::array<std::string_view, 12> reporting_types{
    "ext2",  "ext3",  "ext4",   "xfs",   "btrfs",    "f2fs",
    "tmpfs", "ramfs", "rootfs", "erofs", "squashfs", "overlay"};

constexpr std::uint32_t inode_events = IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF | IN_MASK_ADD;
constexpr std::uint32_t file_events = inode_events | IN_MODIFY | IN_CLOSE_WRITE;
constexpr std::uint32_t folder_events = inode_events | IN_CREATE | IN_DELETE | IN_MOVE;

// To add or remove a folder's watch, the kernel visits every entry of it that it has cached. This
// is some 30,000 entries, which takes it 3 ms.
constexpr std::uint64_t max_folder_size = 1024 * 1024;

std::size_t read_limit(const std::string& name) {
  return std::stoul(read_file("/proc/sys/fs/inotify/" + name, 64));
}

}  // namespace

void ChangeQueue::take_share(std::size_t processes) try {
  const std::size_t share = read_limit("max_user_watches") / 4 / processes;
  if (share == 0) throw std::runtime_error("fs.inotify.max_user_watches is too low");
  if (!inotify_) open(processes);
  max_watches_ = share;
} catch (const std::exception& error) {
  why_unusable_ = error.what();
}

void ChangeQueue::open(std::size_t processes) {
  if (processes > read_limit("max_user_instances") / 2) {
    throw std::runtime_error("the workers would take over half of fs.inotify.max_user_instances");
  }
  mountinfo_.reset(checked(::open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC),
                           "cannot open /proc/self/mountinfo"));
  mounts_ = read_mount_table();
  if (examine("/").type != InodeType::folder) {
    throw std::runtime_error("/ is not known to be on a file system that reports all changes");
  }
  inotify_.reset(checked(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "cannot make an instance"));
}

std::string ChangeQueue::remark() const {
  if (inotify_) return {};
  return fmt::format(
      "; inotify is not in use ({}), so cached files are checked with stat, which is slower",
      why_unusable_);
}

ChangeQueue::Inode ChangeQueue::examine(const std::string& path) {
  return examine(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT);
}

ChangeQueue::Inode ChangeQueue::examine(int fd) {
  return examine(fd, "", AT_EMPTY_PATH);
}

ChangeQueue::Inode ChangeQueue::examine(int folder, const char* path, int flags) {
  struct statx status {};
  if (::statx(folder, path, flags | AT_STATX_DONT_SYNC,
              STATX_TYPE | STATX_INO | STATX_NLINK | STATX_SIZE | STATX_MNT_ID, &status) != 0) {
    return {errno == ENOENT ? InodeType::missing : InodeType::unwatchable};
  }
  if ((status.stx_mask & STATX_MNT_ID) == 0) return {};
  const auto found = mounts_.find(status.stx_mnt_id);
  const std::string_view mount = found != mounts_.end() ? std::string_view(found->second.type) : "";
  if (std::ranges::find(reporting_types, mount) == reporting_types.end()) return {};
  Inode inode{InodeType::unwatchable, makedev(status.stx_dev_major, status.stx_dev_minor),
              status.stx_ino, status.stx_mnt_id};
  if (S_ISDIR(status.stx_mode) && status.stx_size <= max_folder_size)
    inode.type = InodeType::folder;
  if (S_ISLNK(status.stx_mode)) inode.type = InodeType::link;
  // For a hard link in a lower layer, overlayfs makes a new inode at each lookup from the disk,
  // and a watch on the old one hears nothing.
  if (S_ISREG(status.stx_mode) && (mount != "overlay" || status.stx_nlink <= 1))
    inode.type = InodeType::file;
  return inode;
}

int ChangeQueue::add_watch(const std::string& path, InodeType type) {
  return ::inotify_add_watch(
      inotify_.get(), path.c_str(),
      (type == InodeType::folder ? folder_events : file_events) | IN_DONT_FOLLOW);
}

int ChangeQueue::add_watch(int fd) {
  const std::string path = fmt::format("/proc/self/fd/{}", fd);
  return ::inotify_add_watch(inotify_.get(), path.c_str(), file_events);
}

void ChangeQueue::remove_watch(int watch) {
  ::inotify_rm_watch(inotify_.get(), watch);
}

ChangeQueue::Losses ChangeQueue::take(const std::function<void(const Event&)>& handle) {
  if (!inotify_) return {};
  std::array<pollfd, 2> sources{{{inotify_.get(), POLLIN, 0}, {mountinfo_.get(), POLLPRI, 0}}};
  const bool failed = ::poll(sources.data(), sources.size(), 0) < 0;
  Losses losses{.events =
                    failed || (sources[0].revents != 0 && !read_inotify(inotify_.get(), handle))};
  if (!failed && sources[1].revents == 0 && !mounts_.empty()) return losses;
  for (const auto& [id, mount] : std::exchange(mounts_, read_mount_table()))
    losses.mount_points.push_back(mount.point);
  for (const auto& [id, mount] : mounts_) losses.mount_points.push_back(mount.point);
  // Without the table, there is no telling what has changed.
  losses.events = losses.events || mounts_.empty();
  return losses;
}

}  // namespace baton::files
