#include "server/files/spelling.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "core/text.hpp"
#include "server/files/folder_reader.hpp"

namespace baton::files {
namespace {

bool opens_in_other_case(int folder, const std::string& name) {
  std::string other = name;
  for (char& c : other) {
    if (is_alphanumeric(c) && !is_digit(c)) c = static_cast<char>(c ^ ('a' - 'A'));
  }
  struct stat status {};
  return other != name &&
         (::fstatat(folder, other.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT);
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

}  // namespace

Resolved listed_name(int folder, const std::string& name) {
  // One lookup clears most names, where reading a large folder would take many.
  const bool ignores_case = opens_in_other_case(folder, name);
  if (!ignores_case && is_plain(name)) return {.path = name};
  Resolved listed = search_folder(folder, name);
  listed.ignores_case = ignores_case;
  return listed;
}

}  // namespace baton::files
