#include "core/fd.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "core/text.hpp"

namespace baton {
namespace {

std::string read_to_end(int fd, const std::string& name, std::size_t max_size) {
  std::string content;
  std::array<char, 16384> chunk{};
  while (content.size() <= max_size) {
    const ssize_t count = ::read(fd, chunk.data(), chunk.size());
    if (count == 0) return content;
    if (count < 0) throw_errno("cannot read " + name);
    content.append(chunk.data(), static_cast<std::size_t>(count));
  }
  throw std::runtime_error(fmt::format("{} is larger than the limit of {} bytes", name, max_size));
}

}  // namespace

void UniqueFd::reset(int fd) {
  if (fd_ >= 0) {
    const int error = errno;
    ::close(fd_);
    errno = error;
  }
  fd_ = fd;
}

std::string error_text(int error) {
  std::string text = std::generic_category().message(error);
  text.front() = to_lower(text.front());
  return text;
}

void throw_errno(std::string_view what) {
  throw std::runtime_error(fmt::format("{}: {}", what, error_text(errno)));
}

int checked(int result, std::string_view what) {
  if (result < 0) throw_errno(what);
  return result;
}

UniqueFd duplicate(int fd) {
  return UniqueFd(checked(::fcntl(fd, F_DUPFD_CLOEXEC, 3), "cannot duplicate a descriptor"));
}

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

std::string resolve_links(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  return ::realpath(path.c_str(), real.data()) != nullptr ? real.data() : path;
}

std::string read_file(const std::string& path, std::size_t max_size) {
  // Without O_NONBLOCK, opening a FIFO that has no writer would hang.
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd) throw_errno("cannot read " + path);
  ::fcntl(fd.get(), F_SETFL, 0);
  return read_to_end(fd.get(), path, max_size);
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

UniqueFd memory_file(std::string_view content) {
  UniqueFd fd(checked(::memfd_create("baton", MFD_CLOEXEC), "cannot create a memory file"));
  if (!write_all(fd.get(), content)) throw_errno("cannot write a memory file");
  return fd;
}

std::string read_memory_file(int fd) {
  if (::lseek(fd, 0, SEEK_SET) < 0) throw_errno("cannot read a memory file");
  return read_to_end(fd, "a memory file", std::size_t{1} << 30);
}

}  // namespace baton
