#include "server/files/spelling.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "core/text.hpp"
#include "server/files/folder_reader.hpp"

namespace baton::files {
namespace {

/// The fingerprints of folders that take a name only as they list it, each in the slot that it
/// names. Only the pages that are used take memory, and a collision only costs another trial.
std::array<std::atomic<std::uint64_t>, 256 * 1024> exact_folders;

bool is_letter(char c) {
  return is_alphanumeric(c) && !is_digit(c);
}

bool is_all_ascii(std::string_view name) {
  return std::ranges::all_of(name, is_ascii);
}

bool has_letters(std::string_view name) {
  return std::ranges::any_of(name, is_letter);
}

/// The ctime moves if the folder gains the casefold flag or its inode is reused. A verdict on ASCII
/// names says nothing about others.
std::uint64_t fingerprint(const struct stat& folder, std::string_view name) {
  const std::array<std::uint64_t, 5> facts{
      folder.st_dev, folder.st_ino, static_cast<std::uint64_t>(folder.st_ctim.tv_sec),
      static_cast<std::uint64_t>(folder.st_ctim.tv_nsec), is_all_ascii(name) ? 1U : 0U};
  return StringHash()({reinterpret_cast<const char*>(facts.data()), sizeof facts});
}

std::string in_other_case(std::string name) {
  for (char& c : name) {
    if (is_letter(c)) c = static_cast<char>(c ^ ('a' - 'A'));
  }
  return name;
}

bool opens_in_other_case(int folder, const std::string& name) {
  struct stat status {};
  return has_letters(name) &&
         (::fstatat(folder, in_other_case(name).c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ||
          errno != ENOENT);
}

/// Whether a local folder may take other spellings of a name that is not ASCII. A lookup cannot
/// show that: the name may have no letter to change, and ZFS may ignore only the Unicode form.
bool may_fold_unicode(int folder, std::string_view name) {
  struct statfs disk {};
  if (::fstatfs(folder, &disk) != 0 || static_cast<std::uint32_t>(disk.f_type) == zfs_magic) {
    return true;
  }
  const UniqueFd readable(::openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!readable) return !has_letters(name);
  int flags = 0;
  return ::ioctl(readable.get(), FS_IOC_GETFLAGS, &flags) == 0 && (flags & FS_CASEFOLD_FL) != 0;
}

/// Such a name can differ from the one on disk only in case.
bool is_plain(std::string_view name) {
  return !name.ends_with('.') && std::all_of(name.begin(), name.end(), [](char c) {
    return is_alphanumeric(c) || contains("._-", c);
  });
}

Resolved search_folder(int folder, const std::string& name) {
  struct stat status {};
  UniqueFd readable(::openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!readable || ::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return {Error::from_errno(errno)};
  }
  FolderReader reader(std::move(readable));
  // FUSE may give each spelling an inode number of its own, so the number alone is not enough.
  std::vector<std::string> same_letters;
  std::vector<std::string> same_inode;
  while (const dirent* entry = reader.next()) {
    if (entry->d_name == name) return {.path = name};
    if (equals_ignoring_case(entry->d_name, name)) same_letters.emplace_back(entry->d_name);
    if (entry->d_ino == status.st_ino) same_inode.emplace_back(entry->d_name);
  }
  if (reader.error()) return {reader.error()};
  const std::vector<std::string>& matches = same_letters.empty() ? same_inode : same_letters;
  // "GIT~1" must not reveal ".git".
  if (matches.size() != 1 || matches.front().starts_with('.') != name.starts_with('.')) {
    return {{Error::Kind::not_servable}};
  }
  return {.path = matches.front()};
}

Resolved listed_on_remote_disk(int folder, const std::string& name) {
  // One lookup clears most names, where reading a large folder would take many.
  const bool ignores_case = opens_in_other_case(folder, name);
  if (!ignores_case && is_plain(name)) return {.path = name};
  Resolved listed = search_folder(folder, name);
  listed.ignores_case = ignores_case;
  return listed;
}

}  // namespace

Resolved Spelling::listed_name(int folder, const std::string& name) {
  if (mounts_.known(folder) != MountKind::remote && is_known_as_exact(folder, "", name)) {
    return {.path = name};
  }
  return mounts_.learn(folder).kind == MountKind::remote ? listed_on_remote_disk(folder, name)
                                                         : listed_on_local_disk(folder, name);
}

bool Spelling::ignores_case(int folder) {
  FolderReader reader(UniqueFd(::openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
  while (const dirent* entry = reader.next()) {
    if (!has_letters(entry->d_name)) continue;
    if (const Resolved name = listed_name(folder, entry->d_name); !name.error) {
      return name.ignores_case;
    }
  }
  return false;
}

Resolved Spelling::listed_on_local_disk(int folder, const std::string& name) {
  if (is_all_ascii(name) && !has_letters(name)) return {.path = name};
  struct stat before {};
  if (::fstat(folder, &before) != 0) return {Error::from_errno(errno)};
  const bool other_opens = opens_in_other_case(folder, name);
  // That the other case is missing proves something only if the name itself is still there.
  struct stat own {};
  if (::fstatat(folder, name.c_str(), &own, AT_SYMLINK_NOFOLLOW) != 0) {
    return {Error::from_errno(errno)};
  }
  if (!other_opens && (is_all_ascii(name) || !may_fold_unicode(folder, name))) {
    const std::uint64_t print = fingerprint(before, name);
    exact_folders[print % exact_folders.size()] = print;
    return {.path = name};
  }
  Resolved listed = search_folder(folder, name);
  // An ordinary folder may hold two files whose names differ only in case.
  const std::string other = in_other_case(name);
  listed.ignores_case = listed.path != name || !has_letters(name) ||
                        (other_opens && search_folder(folder, other).path != other);
  return listed;
}

bool Spelling::is_known_as_exact(int base, const char* path, std::string_view name) {
  if (is_all_ascii(name) && !has_letters(name)) return true;
  struct stat folder {};
  if (::fstatat(base, path, &folder, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0) return false;
  const std::uint64_t print = fingerprint(folder, name);
  return exact_folders[print % exact_folders.size()] == print;
}

}  // namespace baton::files
