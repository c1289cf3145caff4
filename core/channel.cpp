#include "core/channel.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace baton {
namespace {

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(max_packet_fds * sizeof(int))> bytes{};
};

Transfer failure() {
  // ETOOMANYREFS: descriptors in flight count against the sender's limit until they are received.
  const bool passing = errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS;
  return passing ? Transfer::try_later : Transfer::closed;
}

std::vector<UniqueFd> take_fds(msghdr& message) {
  std::vector<UniqueFd> fds;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return fds;
  for (std::size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
    fds.emplace_back(fd);
  }
  return fds;
}

}  // namespace

std::pair<UniqueFd, UniqueFd> make_channel() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
          "cannot create a socket pair");
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

Transfer send_packet(int socket, std::string_view bytes, std::span<const int> fds) {
  iovec span{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &span, .msg_iovlen = 1};
  Control control;
  if (!fds.empty()) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  return ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? failure() : Transfer::done;
}

Transfer receive_packet(int socket, Packet& packet) {
  std::array<char, max_packet_size> buffer;  // Uninitialised, so unused pages are never touched.
  iovec span{buffer.data(), buffer.size()};
  Control control;
  msghdr message{
      .msg_iov = &span, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  const auto receive = [&] { return ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC); };
  ssize_t count = receive();
  // A peer that closed with messages unread reports this once, ahead of what it had sent.
  if (count < 0 && errno == ECONNRESET) count = receive();
  if (count < 0) return failure();
  if (count == 0) return Transfer::closed;
  packet.bytes.assign(buffer.data(), static_cast<std::size_t>(count));
  packet.fds = take_fds(message);
  packet.lost_fds = (message.msg_flags & MSG_CTRUNC) != 0;
  return Transfer::done;
}

}  // namespace baton
