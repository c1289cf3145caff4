#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace baton {

/// Owns one file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~UniqueFd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  /// Closes the current descriptor and leaves errno as it was.
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

using SharedFd = std::shared_ptr<const UniqueFd>;

inline SharedFd share(UniqueFd fd) {
  return std::make_shared<const UniqueFd>(std::move(fd));
}

/// The system's text for an errno value, in lower case so that it can end a sentence.
std::string error_text(int error);

/// Throws "`what`: cause" for the current errno.
[[noreturn]] void throw_errno(std::string_view what);

/// Returns the result of a system call, or throws if it failed.
int checked(int result, std::string_view what);

UniqueFd duplicate(int fd);

/// Sets a socket option if the socket has it. A Unix socket has none of TCP's.
void set_option(int socket, int level, int name, int value);

/// `path` without links, or as it is if that fails.
std::string resolve_links(const std::string& path);

/// Reads a whole file. Throws if it cannot, or if the file is longer than `max_size`.
std::string read_file(const std::string& path, std::size_t max_size);

/// Writes all of `bytes` to a blocking descriptor. On failure errno has the cause.
bool write_all(int fd, std::string_view bytes);

/// An anonymous file in memory, which works on a read-only file system.
UniqueFd memory_file(std::string_view content = {});
std::string read_memory_file(int fd);

}  // namespace baton
