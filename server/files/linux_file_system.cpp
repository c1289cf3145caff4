#include "server/files/linux_file_system.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "core/text.hpp"
#include "server/files/folder_reader.hpp"
#include "server/http/deploy_paths.hpp"

namespace baton::files {
namespace {

constexpr std::uint64_t no_links = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS;
constexpr int folder_flags = static_cast<int>(OpenFlags::folder);

OpenFlags flags_for(OpenFor purpose) {
  if (purpose == OpenFor::stat) return OpenFlags::stat;
  return purpose == OpenFor::listing ? OpenFlags::listing : OpenFlags::reading;
}

const char* relative(const std::string& path) {
  return path.size() > 1 ? &path[1] : ".";
}

/// systemd's RestrictSUIDSGID and older container profiles can take it away.
bool means_no_openat2(int error) {
  return error == ENOSYS || error == EPERM;
}

/// RESOLVE_NO_SYMLINKS by hand, one segment at a time.
UniqueFd walk_without_links(int folder, std::string_view path, int flags) {
  UniqueFd current;
  while (!path.empty()) {
    const std::string name(take_until(path, '/'));
    current.reset(::openat(current ? current.get() : folder, name.c_str(),
                           (path.empty() ? flags : O_PATH) | O_NOFOLLOW | O_CLOEXEC));
    // With O_DIRECTORY, a link gives ENOTDIR and not ELOOP.
    if (!current && errno == ENOTDIR) errno = ELOOP;
    struct stat status {};
    if (!current || ::fstat(current.get(), &status) != 0) return {};
    if (S_ISLNK(status.st_mode)) {
      errno = ELOOP;
      return {};
    }
  }
  return current;
}

UniqueFd open_without_links(int folder, const char* path, OpenFlags flags) {
  UniqueFd fd = openat2(folder, path, flags, no_links);
  return fd || !means_no_openat2(errno) ? std::move(fd)
                                        : walk_without_links(folder, path, static_cast<int>(flags));
}

/// Takes the last name off `folder`. Returns false if `rest` then leads to another release.
bool climb(std::string& folder, std::string_view rest) {
  if (!folder.empty()) folder.resize(folder.rfind('/'));
  return !http::names_deploy_folder(folder.substr(folder.rfind('/') + 1)) || rest.starts_with("..");
}

/// Follows the links of a path one by one, which realpath() does not show. Of those that lead into
/// a folder of --deploy, only a target is followed, so no link reaches old releases or stored data.
/// For a path that ends outside the root, it gives the path through the last link that lies inside.
/// `root` has no links and no final slash.
Resolved trace_links(const std::string& root, const std::string& path) {
  constexpr int max_links = 40;  // The kernel's own limit.
  std::string last_inside = path;
  std::string at = root;
  std::string expanded;
  std::string_view rest = path;
  for (int links = 0; !rest.empty();) {
    const std::string name(take_until(rest, '/'));
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      if (!climb(at, rest)) return {{Error::Kind::not_servable}};
      continue;
    }
    std::error_code is_no_link;
    const std::string target = std::filesystem::read_symlink(at += '/' + name, is_no_link);
    if (is_no_link) continue;
    const bool is_allowed =
        !http::names_deploy_folder(target) || http::is_target_link(name, target);
    if (!is_allowed || ++links > max_links) return {{Error::Kind::not_servable}};
    const std::string tail = rest.empty() ? "" : '/' + std::string(rest);
    // No request can name a path that climbs back out of a link.
    if (at.starts_with(root + '/') && (tail + '/').find("/../") == std::string::npos) {
      last_inside = std::filesystem::path(at.substr(root.size()) + tail).lexically_normal();
    }
    at.resize(target.starts_with('/') ? 0 : at.rfind('/'));
    rest = expanded = target + tail;
  }
  if (!at.starts_with(root + '/')) return {{Error::Kind::outside_root}, last_inside};
  return {.path = at.substr(root.size())};
}

Opened outcome(UniqueFd fd) {
  const Error error = fd ? Error{} : Error::from_errno(errno);
  return {error, std::move(fd)};
}

Status status_from(int result, const struct stat& status) {
  if (result != 0) return {Error::from_errno(errno)};
  Status made{.version = FileVersion(status),
              .links = status.st_nlink,
              .is_read_only = (status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0};
  if (S_ISREG(status.st_mode)) made.type = Status::Type::file;
  if (S_ISDIR(status.st_mode)) made.type = Status::Type::folder;
  if (S_ISLNK(status.st_mode)) made.type = Status::Type::link;
  return made;
}

}  // namespace

/// The first root of a turn stays open until the turn ends. Any other is given to `owner`.
LinuxFileSystem::OpenRoot LinuxFileSystem::try_open_root(const std::string& path, UniqueFd& owner) {
  const bool has_kept_root = kept_in_turn_ == loop_.turn_number();
  if (has_kept_root && kept_path_ == path) return kept_root_;
  owner = openat2(AT_FDCWD, path.c_str(), OpenFlags::folder, RESOLVE_CACHED);
  if (!owner) return {};
  const OpenRoot root{owner.get(), mounts_.known(owner.get())};
  if (has_kept_root) return root;
  kept_root_ = root;
  kept_path_ = path;
  kept_in_turn_ = loop_.turn_number();
  loop_.close_later(std::move(owner));
  return root;
}

/// Only the simplest case: no links, no other mount, and a file system whose open cannot wait.
Opened LinuxFileSystem::try_open(const config::Root& root, const std::string& path,
                                 OpenFor purpose) {
  UniqueFd owner;
  const OpenRoot base = try_open_root(root.path, owner);
  const MountKind mount = base.mount;
  if (mount == MountKind::remote) return {{Error::Kind::would_block}};
  // In memory there is nothing to wait for, even for a name that is not cached.
  const std::uint64_t cached = mount == MountKind::memory ? 0 : RESOLVE_CACHED;
  const OpenFlags flags = flags_for(mount == MountKind::layered ? OpenFor::stat : purpose);
  UniqueFd fd = openat2(base.fd, relative(path), flags, no_links | RESOLVE_NO_XDEV | cached);
  if (!fd && (errno == ELOOP || errno == EXDEV)) return {{Error::Kind::would_block}};
  Opened opened = outcome(std::move(fd));
  opened.origin.mount = mount;
  if (mount == MountKind::local) opened.reading = Opened::Reading::cached_only;
  if (mount == MountKind::layered) opened.reading = Opened::Reading::impossible;
  return opened;
}

Opened LinuxFileSystem::open(const config::Root& root, const std::string& path, OpenFor purpose) {
  const UniqueFd base(::open(root.path.c_str(), folder_flags));
  if (!base) return {Error::from_errno(errno)};
  const Mounts::Mount root_mount = mounts_.learn(base.get());
  const OpenFlags flags = flags_for(purpose);

  UniqueFd fd = openat2(base.get(), relative(path), flags, no_links | RESOLVE_NO_XDEV);
  const bool stayed_on_mount = fd || (errno != EXDEV && errno != ELOOP && !means_no_openat2(errno));
  if (!stayed_on_mount && errno != ELOOP)
    fd = open_without_links(base.get(), relative(path), flags);
  Opened opened = !fd && errno == ELOOP ? open_through_links(base.get(), root, path, flags)
                                        : outcome(std::move(fd));
  opened.root_device = root_mount.device;
  if (stayed_on_mount || root_mount.kind == MountKind::remote) {
    opened.origin.mount = root_mount.kind;
  } else {
    opened.origin.mount =
        opened.fd ? mounts_.learn(opened.fd.get()).kind : slowest_mount_along(base.get(), path);
    opened.met_mount = opened.origin.mount == MountKind::remote &&
                       (opened.fd || opened.error.kind == Error::Kind::not_found);
  }
  return opened;
}

/// RESOLVE_BENEATH alone would refuse absolute links that end inside the root. Opening the result
/// without links means that one swapped in meanwhile cannot lead out.
Opened LinuxFileSystem::open_through_links(int base, const config::Root& root,
                                           const std::string& path, OpenFlags flags) {
  Resolved target = follow_links(root.path, path);
  const bool leaves_root =
      target.error.kind == Error::Kind::outside_root && root.symlinks == config::Symlinks::any;
  if (target.error && !leaves_root) return {target.error};
  const char* name = relative(target.path);
  Opened opened = outcome(leaves_root ? UniqueFd(::openat(base, name, static_cast<int>(flags)))
                                      : open_without_links(base, name, flags));
  opened.origin.left_root = leaves_root;
  opened.origin.link_target = std::move(target.path);
  return opened;
}

/// For a path that leads nowhere: whether a stat of it would ask a remote file system.
MountKind LinuxFileSystem::slowest_mount_along(int base, std::string_view path) {
  UniqueFd folder;
  for (take_until(path, '/'); !path.empty();) {
    const std::string name(take_until(path, '/'));
    const int parent = folder ? folder.get() : base;
    struct stat status {};
    if (::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      return errno == ENOENT ? MountKind::local : MountKind::remote;
    }
    // A link that dangles could lead anywhere.
    folder.reset(::openat(parent, name.c_str(), folder_flags));
    if (!folder || mounts_.learn(folder.get()).kind == MountKind::remote) break;
  }
  return MountKind::remote;
}

UniqueFd LinuxFileSystem::try_reopen(const char* full_path) {
  return openat2(AT_FDCWD, full_path, flags_for(OpenFor::reading),
                 RESOLVE_NO_SYMLINKS | RESOLVE_CACHED);
}

Error LinuxFileSystem::read(int fd, std::uint64_t offset, std::span<char> buffer,
                            Opened::Reading reading) {
  if (reading == Opened::Reading::impossible) return {Error::Kind::would_block};
  const int flags = reading == Opened::Reading::cached_only ? RWF_NOWAIT : 0;
  while (!buffer.empty()) {
    const iovec span{buffer.data(), buffer.size()};
    const ssize_t count = ::preadv2(fd, &span, 1, static_cast<off_t>(offset), flags);
    if (count == 0) return {Error::Kind::changed};
    if (count < 0 && errno == EOPNOTSUPP && flags != 0) return {Error::Kind::would_block, errno};
    if (count < 0) return Error::from_errno(errno);
    buffer = buffer.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
  return {};
}

Error LinuxFileSystem::read_names(int folder, const std::function<bool(std::string_view)>& take) {
  UniqueFd copy(::openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!copy) return Error::from_errno(errno);
  FolderReader reader(std::move(copy));
  for (const dirent* entry = reader.next(); entry != nullptr && take(entry->d_name);)
    entry = reader.next();
  return reader.error();
}

void LinuxFileSystem::wait_for_write(int fd) {
  // A write holds the inode's lock. Reading waits for it on XFS, and this seek does on the others.
  char byte = 0;
  read(fd, 0, {&byte, 1}, {});
  ::lseek(fd, 0, SEEK_DATA);
}

Status LinuxFileSystem::fstat(int fd) {
  struct stat status {};
  return status_from(::fstat(fd, &status), status);
}

Status LinuxFileSystem::stat(const char* full_path) {
  struct stat status {};
  return status_from(::stat(full_path, &status), status);
}

Status LinuxFileSystem::lstat(const char* path, int folder) {
  struct stat status {};
  return status_from(::fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW), status);
}

Resolved LinuxFileSystem::follow_links(const std::string& root, const std::string& path) {
  std::array<char, PATH_MAX> buffer{};
  if (::realpath(root.c_str(), buffer.data()) == nullptr) return {Error::from_errno(errno)};
  std::string base = buffer.data();
  if (::realpath((base + path).c_str(), buffer.data()) == nullptr) {
    return {Error::from_errno(errno)};
  }
  const std::string_view end = buffer.data();
  if (end == base) return {.path = "/"};
  if (base == "/") base.clear();
  const std::string_view inside = end.starts_with(base + '/') ? end.substr(base.size()) : "";
  if (inside.empty() || http::names_deploy_folder(inside)) return trace_links(base, path);
  return {.path = std::string(inside)};
}

Resolved LinuxFileSystem::true_spelling(const std::string& root, const std::string& path) {
  if (path.empty()) return {};
  UniqueFd folder(::open(root.c_str(), folder_flags));
  Resolved spelled;
  std::string_view rest = path;
  for (take_until(rest, '/'); !rest.empty();) {
    if (!folder) return {Error::from_errno(errno)};
    const Resolved name = spelling_.listed_name(folder.get(), std::string(take_until(rest, '/')));
    if (name.error) return {name.error};
    spelled.path.append("/").append(name.path);
    spelled.ignores_case = spelled.ignores_case || name.ignores_case;
    if (rest.empty() && !path.ends_with('/')) return spelled;
    folder.reset(::openat(folder.get(), name.path.c_str(), folder_flags));
  }
  // A listing has to know how the names in this folder are matched.
  spelled.path += '/';
  spelled.ignores_case = spelled.ignores_case || spelling_.ignores_case(folder.get());
  return spelled;
}

bool LinuxFileSystem::has_one_spelling(const std::string& root, const std::string& path) {
  UniqueFd owner;
  const int base = try_open_root(root, owner).fd;
  std::string folder;
  std::string_view rest = path;
  for (take_until(rest, '/'); !rest.empty();) {
    const std::string_view name = take_until(rest, '/');
    if (!Spelling::is_known_as_exact(base, folder.c_str(), name)) return false;
    folder.append(folder.empty() ? "" : "/").append(name);
  }
  return true;
}

timespec LinuxFileSystem::now() {
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME, &time);
  return time;
}

}  // namespace baton::files
