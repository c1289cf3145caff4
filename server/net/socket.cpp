#include "server/net/socket.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace baton::net {
namespace {

int send_flags(bool more) {
  return MSG_NOSIGNAL | (more ? MSG_MORE : 0);
}

}  // namespace

Socket::~Socket() {
  if (!fd_) return;
  if (is_shared_ && watched_events_ != 0) loop_.unwatch(fd());
  loop_.close_later(std::move(fd_));
}

UniqueFd Socket::release() {
  if (watched_events_ != 0) loop_.unwatch(fd());
  return std::move(fd_);
}

/// A connection that is answered and closed in its first turn never costs an epoll call, and most
/// others never have to hear that they can write.
void Socket::watch() {
  const std::uint32_t events =
      watched_events_ | EPOLLIN | EPOLLRDHUP | EPOLLET | (is_full_ ? EPOLLOUT : 0U);
  if (events == watched_events_ && !needs_rearming_) return;
  watched_events_ != 0 ? loop_.change_events(fd(), events) : loop_.watch(fd(), events, *this);
  watched_events_ = events;
  needs_rearming_ = false;
}

void Socket::on_ready(std::uint32_t events) {
  if ((events & EPOLLIN) != 0) may_have_input_ = true;
  if ((events & EPOLLOUT) != 0) is_full_ = false;
  if ((events & EPOLLRDHUP) != 0) end_announced_ = true;
  if ((events & (EPOLLERR | EPOLLHUP)) != 0) is_broken_ = true;
  waker_.wake();
}

std::string_view Socket::receive(std::span<char> buffer) {
  // In a process with threads, recv() and send() spend two atomic operations on cancellation.
  const ssize_t count =
      ::syscall(SYS_recvfrom, fd(), buffer.data(), buffer.size(), 0, nullptr, nullptr);
  if (count <= 0) {
    may_have_input_ = false;
    input_ended_ = count == 0 || errno != EAGAIN;
    return {};
  }
  const std::string_view bytes(buffer.data(), static_cast<std::size_t>(count));
  // After a short read the socket is empty, and epoll will tell of more.
  may_have_input_ = bytes.size() == buffer.size() || end_announced_;
  return bytes;
}

std::size_t Socket::room(std::size_t wanted) {
  if (!can_send()) return 0;
  // Most replies are this small, and holding one for a slow client costs less than asking for all.
  if (wanted <= shallow_unsent_bytes) return wanted;
  if (known_room_ == 0) {
    known_room_ = static_cast<std::uint32_t>(std::min<std::size_t>(measure_room(), UINT32_MAX));
  }
  // The kernel reports room only to those that it has refused or that have polled, as epoll_ctl
  // does.
  if (known_room_ == 0) is_full_ = needs_rearming_ = true;
  return std::min<std::size_t>(wanted, known_room_);
}

/// What TCP may put on the wire at once, and what the kernel then holds back. See tcp_info in
/// tcp(7). A kernel before 5.4 leaves the peer's window at 0, which only makes the steps small.
std::size_t Socket::measure_room() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return SIZE_MAX;  // Not TCP.
  const std::int64_t below_limit = shallow_unsent_bytes - std::int64_t{info.tcpi_notsent_bytes};
  if (below_limit <= 0) return 0;
  const auto in_flight = static_cast<std::int64_t>(info.tcpi_bytes_sent - info.tcpi_bytes_retrans -
                                                   info.tcpi_bytes_acked);
  const std::int64_t for_peer = info.tcpi_snd_wnd - in_flight;
  const std::int64_t for_path =
      (std::int64_t{info.tcpi_snd_cwnd} - info.tcpi_unacked) * info.tcpi_snd_mss;
  return static_cast<std::size_t>(std::max<std::int64_t>(std::min(for_peer, for_path), 0) +
                                  below_limit);
}

std::size_t Socket::note_sent(ssize_t count, std::size_t size) {
  known_room_ = 0;
  if (count < 0 && errno != EAGAIN) is_broken_ = true;
  const auto taken = static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  is_full_ = taken < size;
  return taken;
}

std::size_t Socket::send(std::string_view bytes, bool more) {
  return note_sent(
      ::syscall(SYS_sendto, fd(), bytes.data(), bytes.size(), send_flags(more), nullptr, 0),
      bytes.size());
}

std::size_t Socket::send(std::span<iovec> spans, std::size_t size, bool more) {
  if (spans.size() == 1) return send({static_cast<const char*>(spans[0].iov_base), size}, more);
  const msghdr message{.msg_iov = spans.data(), .msg_iovlen = spans.size()};
  return note_sent(::sendmsg(fd(), &message, send_flags(more)), size);
}

std::optional<std::size_t> Socket::send_file(int file, std::uint64_t offset, std::size_t size) {
  auto position = static_cast<off_t>(offset);
  const ssize_t count = ::sendfile(fd(), file, &position, size);
  const bool socket_refused =
      count < 0 && (errno == EAGAIN || errno == EPIPE || errno == ECONNRESET);
  if (count <= 0 && !socket_refused) return std::nullopt;
  // A short count may be the file's doing, so only a refusal shows that the socket is full.
  return note_sent(count, 1);
}

std::size_t Socket::unacknowledged() const {
  int count = 0;
  ::ioctl(fd(), SIOCOUTQ, &count);
  return static_cast<std::size_t>(count);
}

void Socket::shut_down() const {
  ::shutdown(fd(), SHUT_WR);
}

void Socket::reset_on_close() const {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace baton::net
