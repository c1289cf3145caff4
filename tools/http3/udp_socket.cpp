#include "tools/http3/udp_socket.hpp"

#include <netdb.h>
#include <netinet/udp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "tools/http3/calls.hpp"

namespace client {
namespace {

constexpr int reads_per_turn = 16;

Owned<addrinfo> parse_address(const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  check(getaddrinfo(host.c_str(), port.c_str(), &hints, &found), "parsing " + host + " " + port);
  return {found, freeaddrinfo};
}

// With GRO, one read holds several datagrams, and all but the last are of this size.
std::size_t segment_size(msghdr& message, std::size_t total) {
  const cmsghdr* control = CMSG_FIRSTHDR(&message);
  if (control == nullptr || control->cmsg_type != UDP_GRO) return total;
  int size = 0;
  std::memcpy(&size, CMSG_DATA(control), sizeof size);
  return static_cast<std::size_t>(size);
}

}  // namespace

UdpSocket::UdpSocket(const Options& options, const std::string& source) {
  const auto remote = parse_address(options.host, options.port);
  const int udp = descriptor_ =
      check_call(socket(remote->ai_family, SOCK_DGRAM | SOCK_NONBLOCK, 0), "socket");
  const int on = 1;
  const int buffer = 4 << 20;
  setsockopt(udp, SOL_UDP, UDP_GRO, &on, sizeof on);
  if (setsockopt(udp, SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof buffer) != 0) {
    setsockopt(udp, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer);
  }
  if (!source.empty()) {
    const auto wanted = parse_address(source, "0");
    check_call(bind(udp, wanted->ai_addr, wanted->ai_addrlen), "bind");
  }
  check_call(connect(udp, remote->ai_addr, remote->ai_addrlen), "connect");
  sockaddr_storage storage{};
  auto* local = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  check_call(getsockname(udp, local, &size), "getsockname");
  ngtcp2_path_storage_init(&path_, local, size, remote->ai_addr, remote->ai_addrlen, nullptr);
}

UdpSocket::~UdpSocket() {
  ::close(descriptor_);
}

void UdpSocket::receive(const std::function<void(Datagram)>& take) const {
  std::array<std::uint8_t, 1 << 16> buffer;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control;
  for (int i = 0; i < reads_per_turn; ++i) {
    iovec vector{buffer.data(), buffer.size()};
    msghdr message{.msg_iov = &vector,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    const ssize_t received = recvmsg(descriptor_, &message, 0);
    if (received < 0) return;
    Datagram rest(buffer.data(), static_cast<std::size_t>(received));
    const std::size_t segment = segment_size(message, rest.size());
    while (!rest.empty()) {
      const std::size_t size = std::min(segment, rest.size());
      take(rest.first(size));
      rest = rest.subspan(size);
    }
  }
}

void UdpSocket::send(Datagram datagram) const {
  ::send(descriptor_, datagram.data(), datagram.size(), 0);
}

}  // namespace client
