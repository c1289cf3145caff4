#pragma once

#include "server/files/file_system.hpp"
#include "server/files/mounts.hpp"

namespace baton::files {

class LinuxFileSystem final : public FileSystem {
 public:
  Opened open(const config::Root& root, const std::string& path, OpenFor purpose) override;
  Opened try_open(const config::Root& root, const std::string& path, OpenFor purpose) override;
  UniqueFd try_reopen(const char* full_path) override;
  Error read(const Opened& file, std::uint64_t offset, std::span<char> buffer) override;
  Status fstat(int fd) override;
  Status stat(const char* full_path) override;
  Status lstat(const char* full_path) override;
  Resolved follow_links(const std::string& root, const std::string& path) override;
  Resolved true_spelling(const std::string& root, const std::string& path) override;
  timespec now() override;

 private:
  Opened open_through_links(int base, const config::Root& root, const std::string& path, int flags);
  MountKind slowest_mount_along(int base, std::string_view path);

  Mounts mounts_;
};

/// Fills `buffer` from `offset`. It may wait for the disk. A file that ends too soon has `changed`.
Error read_exactly(int fd, std::uint64_t offset, std::span<char> buffer);

/// For the result of a call of the stat family.
Status status_from(int result, const struct stat& status);

}  // namespace baton::files
