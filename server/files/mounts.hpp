#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "server/files/file_system.hpp"

namespace baton::files {

constexpr std::uint32_t zfs_magic = 0x2FC12FC1;

/// Remembers the kind of each mount, because asking can itself wait. Safe on any thread.
class Mounts {
 public:
  struct Mount {
    std::uint64_t device = 0;
    MountKind kind = MountKind::remote;
  };

  /// Never waits. Until learn() has met it, a mount counts as remote.
  MountKind known(int fd) const;
  Mount learn(int fd);

 private:
  struct Known {
    std::uint32_t magic;  // A device number may go to another mount.
    MountKind kind;
  };

  std::optional<Known> find(std::uint64_t device) const;

  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, Known> by_device_;
};

/// `magic` is from statfs, and `mountinfo` is the text of /proc/self/mountinfo.
MountKind classify_mount(std::uint32_t magic, std::uint64_t device, std::string_view mountinfo);

struct MountEntry {
  std::string type;  // Such as "ext4".
  std::string point;
};

using MountTable = std::unordered_map<std::uint64_t, MountEntry>;  // By the mount's id.

/// Empty if there is no /proc.
MountTable read_mount_table();

}  // namespace baton::files
