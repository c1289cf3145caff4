#include "server/files/open.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "core/text.hpp"

namespace baton::files {
namespace {

constexpr std::uint64_t no_links = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS;
constexpr int root_flags = O_PATH | O_DIRECTORY;

/// RESOLVE_NO_SYMLINKS by hand, one segment at a time.
UniqueFd walk_without_links(int folder, std::string_view path, int flags) {
  UniqueFd current;
  while (!path.empty()) {
    const std::string name(take_until(path, '/'));
    current.reset(::openat(current ? current.get() : folder, name.c_str(),
                           (path.empty() ? flags : O_PATH) | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    // With O_DIRECTORY, a link gives ENOTDIR and not ELOOP.
    if (!current && errno == ENOTDIR) errno = ELOOP;
    if (!current || ::fstat(current.get(), &status) != 0) return {};
    if (S_ISLNK(status.st_mode)) {
      errno = ELOOP;
      return {};
    }
  }
  return current;
}

UniqueFd open_at(int folder, const char* path, int flags, std::uint64_t resolve, Thread thread) {
  const open_how how{.flags = static_cast<std::uint64_t>(flags | O_CLOEXEC),
                     .resolve = resolve | (thread == Thread::loop ? RESOLVE_CACHED : 0U)};
  UniqueFd fd(static_cast<int>(::syscall(SYS_openat2, folder, path, &how, sizeof how)));
  // systemd's RestrictSUIDSGID and older container profiles take openat2 away.
  if (fd || (errno != ENOSYS && errno != EPERM)) return fd;
  if (thread == Thread::loop) {
    errno = EAGAIN;
    return {};
  }
  if ((resolve & no_links) != 0) return walk_without_links(folder, path, flags);
  return UniqueFd(::openat(folder, path, flags | O_CLOEXEC));
}

Opened outcome(UniqueFd fd) {
  const int error = fd ? 0 : errno;
  return {std::move(fd), error};
}

const char* relative(const std::string& path) {
  return path.size() > 1 ? &path[1] : ".";
}

/// Only the simplest case: no links, no other mount, and a file system whose open cannot wait.
Opened open_on_loop(const config::Root& root, const std::string& path, int flags,
                    const FileSystems& file_systems) {
  const UniqueFd base = open_at(AT_FDCWD, root.path.c_str(), root_flags, 0, Thread::loop);
  const auto kind = base ? file_systems.known(base.get()) : std::nullopt;
  if (!kind || kind == FileSystem::remote) return {.error = EAGAIN};
  // With nothing to wait for, even a name that is not cached can be looked up.
  const Thread manner = kind == FileSystem::memory ? Thread::pool : Thread::loop;
  const bool can_read = kind != FileSystem::layered;
  Opened opened = outcome(open_at(base.get(), relative(path), can_read ? flags : O_PATH,
                                  no_links | RESOLVE_NO_XDEV, manner));
  opened.can_read = can_read;
  if (opened.error == ELOOP || opened.error == EXDEV) opened.error = EAGAIN;
  opened.file_system = *kind;
  return opened;
}

Opened open_in_pool(int base, const config::Root& root, const std::string& path, int flags) {
  UniqueFd fd = open_at(base, relative(path), flags, no_links, Thread::pool);
  if (fd || errno != ELOOP) return outcome(std::move(fd));

  // RESOLVE_BENEATH alone would refuse absolute links that end inside the root. Opening the result
  // without links means that one swapped in meanwhile cannot lead out.
  const auto resolved = resolve_inside(root.path, path);
  if (!resolved && errno == EXDEV && root.symlinks == config::Symlinks::any) {
    Opened outside = outcome(open_at(base, relative(path), flags, 0, Thread::pool));
    outside.left_root = true;
    return outside;
  }
  if (!resolved) return {.error = errno};
  Opened opened = outcome(open_at(base, relative(*resolved), flags, no_links, Thread::pool));
  opened.real_path = *resolved;
  return opened;
}

}  // namespace

std::optional<std::string> resolve_inside(const std::string& root, const std::string& path) {
  std::array<char, PATH_MAX> real_root{};
  std::array<char, PATH_MAX> real_path{};
  if (::realpath(root.c_str(), real_root.data()) == nullptr) return std::nullopt;
  std::string base = real_root.data();
  if (::realpath((base + path).c_str(), real_path.data()) == nullptr) return std::nullopt;
  const std::string_view end = real_path.data();
  if (end == base) return "/";
  if (!base.ends_with('/')) base += '/';
  if (end.starts_with(base)) return std::string(end.substr(base.size() - 1));
  errno = EXDEV;
  return std::nullopt;
}

UniqueFd open_plain_path(const char* full_path, int flags) {
  return open_at(AT_FDCWD, full_path, flags, RESOLVE_NO_SYMLINKS, Thread::loop);
}

Opened open_beneath(const config::Root& root, const std::string& path, int flags, Thread thread,
                    FileSystems& file_systems) {
  if (thread == Thread::loop) return open_on_loop(root, path, flags, file_systems);
  const UniqueFd base = open_at(AT_FDCWD, root.path.c_str(), root_flags, 0, Thread::pool);
  if (!base) return {.error = errno};
  const FileSystem root_kind = file_systems.learn(base.get());
  Opened opened = open_in_pool(base.get(), root, path, flags);
  opened.root_device = device_of(base.get());
  const bool is_remote = root_kind == FileSystem::remote;
  opened.file_system = opened.fd && !is_remote ? file_systems.learn(opened.fd.get()) : root_kind;
  return opened;
}

}  // namespace baton::files
