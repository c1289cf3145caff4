#include "server/files/file_systems.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

namespace baton::files {
namespace {

FileSystem classify(int fd) {
  constexpr std::uint32_t lustre_magic = 0x0BD00BD0;
  constexpr std::uint32_t gpfs_magic = 0x47504653;
  struct statfs status {};
  if (::fstatfs(fd, &status) != 0) return FileSystem::remote;
  switch (static_cast<std::uint32_t>(status.f_type)) {
    case OVERLAYFS_SUPER_MAGIC:
      return FileSystem::layered;
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
      return FileSystem::memory;
    case FUSE_SUPER_MAGIC:
    case NFS_SUPER_MAGIC:
    case CIFS_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
    case CEPH_SUPER_MAGIC:
    case V9FS_MAGIC:
    case AFS_FS_MAGIC:
    case OCFS2_SUPER_MAGIC:
    case lustre_magic:
    case gpfs_magic:
      return FileSystem::remote;
    default:
      return FileSystem::local;
  }
}

}  // namespace

std::uint64_t device_of(int fd) {
  struct statx status {};
  ::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status);
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

std::optional<FileSystem> FileSystems::known(int fd) const {
  const std::uint64_t device = device_of(fd);
  const std::lock_guard lock(mutex_);
  const auto found = by_device_.find(device);
  return found == by_device_.end() ? std::nullopt : std::optional(found->second);
}

FileSystem FileSystems::learn(int fd) {
  const std::uint64_t device = device_of(fd);
  const FileSystem kind = classify(fd);
  const std::lock_guard lock(mutex_);
  return by_device_[device] = kind;
}

}  // namespace baton::files
