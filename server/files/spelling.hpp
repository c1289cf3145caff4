#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

#include "server/files/file_system.hpp"
#include "server/files/mounts.hpp"

namespace baton::files {

/// Tells how the disk spells a name. Safe on any thread.
///
/// CIFS, FAT and the shared folders of WSL and Docker Desktop open a name in another case or
/// Unicode form, with a final dot, or as a DOS short name. ZFS and XFS can be made to ignore case,
/// and so can any single folder of ext4, F2FS, tmpfs or bcachefs. No one call reports all of these,
/// so each folder is tried with a name in the other case.
class Spelling {
 public:
  explicit Spelling(Mounts& mounts) : mounts_(mounts) {}

  /// The name under which `folder` lists the entry that `name` opens. If the entry cannot be told,
  /// it is not servable. It may wait for the disk.
  Resolved listed_name(int folder, const std::string& name);
  /// Whether the names in `folder` open in any case. It may wait for the disk.
  bool ignores_case(int folder);
  /// Whether listed_name() has found that the folder at `path` below `base` takes names like `name`
  /// only as it lists them. It costs one stat of that folder.
  static bool is_known_as_exact(int base, const char* path, std::string_view name);

 private:
  static Resolved listed_on_local_disk(int folder, const std::string& name);

  Mounts& mounts_;
};

}  // namespace baton::files
