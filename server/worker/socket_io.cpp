#include "server/worker/socket_io.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace baton::worker {
namespace {

// Larger slices let one fast download delay every other client of this worker.
constexpr std::uint64_t max_bytes_per_turn = 512 * 1024;

Sent failure() {
  return errno == EAGAIN ? Sent::blocked : Sent::failed;
}

Sent send_memory(int socket, OutputQueue& output, bool last) {
  std::array<iovec, 128> storage;
  const std::span<iovec> spans = output.gather(storage);
  std::size_t size = 0;
  for (const iovec& span : spans) size += span.iov_len;
  const int flags = MSG_NOSIGNAL | (last || size < output.size() ? MSG_MORE : 0);
  const msghdr message{.msg_iov = spans.data(), .msg_iovlen = spans.size()};
  const ssize_t count = spans.size() == 1 ? ::send(socket, spans[0].iov_base, size, flags)
                                          : ::sendmsg(socket, &message, flags);
  if (count < 0) return failure();
  output.consume(static_cast<std::uint64_t>(count));
  return static_cast<std::size_t>(count) < size ? Sent::blocked : Sent::some;
}

Sent send_file(int socket, OutputQueue& output, const Piece& slice, std::uint64_t budget) {
  // A client can tell a short body from a whole one, but not a mix of two versions.
  if (slice.size <= budget && !slice.content->file_is_intact()) return Sent::failed;
  auto offset = static_cast<off_t>(slice.offset);
  const ssize_t count =
      ::sendfile(socket, slice.content->file.get(), &offset, std::min(slice.size, budget));
  if (count < 0) return failure();
  output.consume(static_cast<std::uint64_t>(count));
  return count == 0 ? Sent::failed : Sent::some;
}

}  // namespace

Sent send_output(int socket, OutputQueue& output, bool last) {
  const std::uint64_t end = output.sent() + max_bytes_per_turn;
  while (!output.empty()) {
    if (output.sent() >= end) return Sent::some;
    const Piece* slice = output.next_file();
    const Sent result = slice != nullptr ? send_file(socket, output, *slice, end - output.sent())
                                         : send_memory(socket, output, last);
    if (result != Sent::some) return result;
  }
  return Sent::all;
}

int unacknowledged_bytes(int socket) {
  int count = 0;
  ::ioctl(socket, SIOCOUTQ, &count);
  return count;
}

void discard_on_close(int socket) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace baton::worker
