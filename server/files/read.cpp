#include "server/files/read.hpp"

#include <sys/uio.h>

#include <cerrno>

namespace baton::files {

bool read_exactly(int fd, std::uint64_t offset, std::span<char> buffer, Thread thread) {
  while (!buffer.empty()) {
    const iovec span{buffer.data(), buffer.size()};
    errno = 0;
    const ssize_t count = ::preadv2(fd, &span, 1, static_cast<off_t>(offset),
                                    thread == Thread::loop ? RWF_NOWAIT : 0);
    if (count <= 0) {
      if (errno == EOPNOTSUPP && thread == Thread::loop) errno = EAGAIN;
      return false;
    }
    buffer = buffer.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
  return true;
}

}  // namespace baton::files
