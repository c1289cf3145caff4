#include "server/deploy/disk.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>

namespace baton::deploy {
namespace {

constexpr mode_t file_mode = 0444;
constexpr mode_t folder_mode = 0755;

}  // namespace

UniqueFd try_to_open(const std::string& path) {
  return UniqueFd(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
}

UniqueFd open_to_read(const std::string& path) {
  UniqueFd fd = try_to_open(path);
  if (!fd) throw_errno("cannot read " + path);
  return fd;
}

std::string_view read_some(int fd, std::string& buffer, const std::string& path) {
  const ssize_t size = ::read(fd, buffer.data(), buffer.size());
  if (size < 0) throw_errno("cannot read " + path);
  return {buffer.data(), static_cast<std::size_t>(size)};
}

UniqueFd create_file(const std::string& path) {
  UniqueFd fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file_mode));
  if (!fd) throw_errno("cannot write " + path);
  return fd;
}

void write_to(int fd, std::string_view bytes, const std::string& path) {
  if (!write_all(fd, bytes)) throw_errno("cannot write " + path);
}

void copy_start(int from, std::uint64_t size, int to, const std::string& path) {
  for (off_t offset = 0; static_cast<std::uint64_t>(offset) < size;) {
    const ssize_t count = ::sendfile(to, from, &offset, size - static_cast<std::uint64_t>(offset));
    if (count == 0) errno = ENODATA;
    if (count <= 0) throw_errno("cannot write " + path);
  }
}

void replace_file(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".new";
  ::unlink(draft.c_str());
  write_to(create_file(draft).get(), bytes, path);
  checked(::rename(draft.c_str(), path.c_str()), "cannot write " + path);
}

void copy_file(const std::string& from, const std::string& to) {
  copy_start(open_to_read(from).get(), std::filesystem::file_size(from), create_file(to).get(), to);
}

std::time_t date_on_disk(const std::string& path) {
  struct stat status {};
  checked(::lstat(path.c_str(), &status), "cannot read " + path);
  return status.st_mtime;
}

void set_date(const std::string& path, const timespec& date) {
  const std::array times{date, date};
  checked(::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
          "cannot set the date of " + path);
}

bool share_file(const std::string& from, const std::string& to) {
  struct stat status {};
  if (::lstat(from.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  // The kernel refuses a link to another user's read-only file, or across mounts.
  if ((status.st_mode & ALLPERMS) == file_mode && ::link(from.c_str(), to.c_str()) == 0)
    return true;
  copy_file(from, to);
  set_date(to, status.st_mtim);
  return true;
}

bool make_parents(const std::string& top, std::string_view path) {
  for (auto end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    const std::string folder = top + std::string(path.substr(0, end));
    struct stat status {};
    if (::lstat(folder.c_str(), &status) != 0) {
      checked(::mkdir(folder.c_str(), folder_mode), "cannot make " + folder);
    } else if (!S_ISDIR(status.st_mode)) {
      return false;
    }
  }
  return true;
}

}  // namespace baton::deploy
