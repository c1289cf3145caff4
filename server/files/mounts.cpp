#include "server/files/mounts.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <stdexcept>

#include "core/text.hpp"

namespace baton::files {
namespace {

constexpr std::size_t max_mountinfo_size = 64 * 1024 * 1024;

/// Asks no remote file system.
std::uint64_t device_of(int fd) {
  struct statx status {};
  ::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status);
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

MountKind kind_of_magic(std::uint32_t magic) {
  constexpr std::uint32_t bcachefs_magic = 0xCA451A4E;
  switch (magic) {
    case OVERLAYFS_SUPER_MAGIC:
      return MountKind::layered;
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
      return MountKind::memory;
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case SQUASHFS_MAGIC:
    case EROFS_SUPER_MAGIC_V1:
    case zfs_magic:
    case bcachefs_magic:
      return MountKind::local;
    default:
      return MountKind::remote;
  }
}

struct MountLine {
  std::string_view id;
  std::string_view device;
  std::string_view point;
  std::string_view type;
};

/// The lines are "ID PARENT MAJOR:MINOR ROOT POINT ... - TYPE ..." (proc(5)).
MountLine take_mount(std::string_view& mountinfo) {
  std::string_view line = take_line(mountinfo);
  MountLine mount{.id = take_until(line, ' ')};
  take_until(line, ' ');
  mount.device = take_until(line, ' ');
  take_until(line, ' ');
  mount.point = take_until(line, ' ');
  const std::size_t separator = line.find(" - ");
  if (separator == std::string_view::npos) return {};
  line.remove_prefix(separator + 3);
  mount.type = take_until(line, ' ');
  return mount;
}

/// Spaces and the like are written as in "\040".
std::string unescaped(std::string_view text) {
  std::string path(take_until(text, '\\'));
  while (text.size() >= 3) {
    path += static_cast<char>(parse_number(text.substr(0, 3), 8).value_or('?'));
    text.remove_prefix(3);
    path += take_until(text, '\\');
  }
  return path;
}

std::string_view type_of_device(std::uint64_t device, std::string_view mountinfo) {
  const std::string wanted = fmt::format("{}:{}", major(device), minor(device));
  while (!mountinfo.empty()) {
    if (const MountLine mount = take_mount(mountinfo); mount.device == wanted) return mount.type;
  }
  return {};
}

std::string read_mountinfo() try {
  return read_file("/proc/self/mountinfo", max_mountinfo_size);
} catch (const std::runtime_error&) {
  return {};  // A chroot may have no /proc.
}

}  // namespace

MountKind classify_mount(std::uint32_t magic, std::uint64_t device, std::string_view mountinfo) {
  // 9p passes statfs on to its host, and so reports the host's type.
  return type_of_device(device, mountinfo) == "9p" ? MountKind::remote : kind_of_magic(magic);
}

MountTable read_mount_table() {
  MountTable table;
  const std::string text = read_mountinfo();
  for (std::string_view rest = text; !rest.empty();) {
    const MountLine mount = take_mount(rest);
    if (const auto id = parse_number(mount.id))
      table[*id] = {std::string(mount.type), unescaped(mount.point)};
  }
  return table;
}

std::optional<Mounts::Known> Mounts::find(std::uint64_t device) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_device_.find(device);
  return found == by_device_.end() ? std::nullopt : std::optional(found->second);
}

MountKind Mounts::known(int fd) const {
  const auto found = find(device_of(fd));
  return found ? found->kind : MountKind::remote;
}

Mounts::Mount Mounts::learn(int fd) {
  const std::uint64_t device = device_of(fd);
  struct statfs status {};
  const auto magic = ::fstatfs(fd, &status) == 0 ? static_cast<std::uint32_t>(status.f_type) : 0;
  if (const auto found = find(device); found && found->magic == magic) return {device, found->kind};
  const MountKind kind = classify_mount(magic, device, read_mountinfo());
  const std::lock_guard lock(mutex_);
  by_device_[device] = {magic, kind};
  return {device, kind};
}

}  // namespace baton::files
