#pragma once

#include "core/event_loop.hpp"
#include "server/files/file_system.hpp"
#include "server/files/mounts.hpp"
#include "server/files/openat2.hpp"
#include "server/files/spelling.hpp"

namespace baton::files {

class LinuxFileSystem final : public FileSystem {
 public:
  explicit LinuxFileSystem(EventLoop& loop) : loop_(loop) {}

  Opened open(const config::Root& root, const std::string& path, OpenFor purpose) override;
  Opened try_open(const config::Root& root, const std::string& path, OpenFor purpose) override;
  UniqueFd try_reopen(const char* full_path) override;
  Error read(int fd, std::uint64_t offset, std::span<char> buffer,
             Opened::Reading reading) override;
  Error read_names(int folder, const std::function<bool(std::string_view)>& take) override;
  void wait_for_write(int fd) override;
  Status fstat(int fd) override;
  Status stat(const char* full_path) override;
  Status lstat(const char* path, int folder) override;
  Resolved follow_links(const std::string& root, const std::string& path) override;
  Resolved true_spelling(const std::string& root, const std::string& path) override;
  bool has_one_spelling(const std::string& root, const std::string& path) override;
  timespec now() override;

 private:
  struct OpenRoot {
    int fd = -1;
    MountKind mount = MountKind::remote;
  };

  OpenRoot try_open_root(const std::string& path, UniqueFd& owner);
  Opened open_through_links(int base, const config::Root& root, const std::string& path,
                            OpenFlags flags);
  MountKind slowest_mount_along(int base, std::string_view path);

  EventLoop& loop_;
  OpenRoot kept_root_;
  std::string kept_path_;
  std::optional<std::uint64_t> kept_in_turn_;
  Mounts mounts_;
  Spelling spelling_{mounts_};
};

}  // namespace baton::files
