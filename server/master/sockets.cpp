#include "server/master/sockets.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>

#include "server/net/socket.hpp"

namespace baton::master {
namespace {

// The kernel caps this at net.core.somaxconn.
constexpr int backlog = 65535;

[[noreturn]] void fail(const SocketAddress& address, int error, std::string_view transport = {}) {
  const char* advice = "";
  if (error == EADDRINUSE) advice = "; stop the program that has it, or choose another address";
  if (error == EADDRNOTAVAIL) advice = "; this machine does not have that address";
  if (error == EACCES && !address.is_unix()) {
    advice = "; ports below 1024 need root or CAP_NET_BIND_SERVICE";
  }
  const std::string message = fmt::format("cannot listen on {}{}: {}{}", transport, address.text(),
                                          error_text(error), advice);
  if (error == EADDRINUSE) throw AddressInUse(message);
  throw std::runtime_error(message);
}

UniqueFd try_bind(const SocketAddress& address, bool reuse_port, int type = SOCK_STREAM) {
  UniqueFd socket(::socket(address.family(), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return {};
  // For UDP this would let a second server bind the same port.
  if (type == SOCK_STREAM) set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (reuse_port) set_option(socket.get(), SOL_SOCKET, SO_REUSEPORT, 1);
  if (address.family() == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 1);
  NativeAddress native = address.to_native();
  if (::bind(socket.get(), native.get(), native.size) != 0) return {};
  return socket;
}

/// A server that was killed leaves its socket file behind. Any other file is not ours to remove.
void remove_stale_socket(const SocketAddress& address) {
  struct stat status {};
  if (::lstat(address.path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return;
  const UniqueFd probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  NativeAddress native = address.to_native();
  if (::connect(probe.get(), native.get(), native.size) != 0 && errno == ECONNREFUSED) {
    ::unlink(address.path.c_str());
  }
}

}  // namespace

bool is_available(const SocketAddress& address) {
  return try_bind({.ip = address.ip}, false) || (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL);
}

SocketAddress claim(const SocketAddress& address) {
  const UniqueFd socket = try_bind(address, false);
  if (!socket) fail(address, errno);
  return local_address(socket.get());
}

UniqueFd bind_socket(const SocketAddress& address) {
  if (address.is_unix()) remove_stale_socket(address);
  UniqueFd socket = try_bind(address, !address.is_unix());
  if (!socket) fail(address, errno);
  // Open to all, like a port. The folder's permissions restrict it.
  if (address.is_unix()) ::chmod(address.path.c_str(), 0666);
  tune_listener(socket.get());
  return socket;
}

void start_listening(int socket, const SocketAddress& address) {
  if (::listen(socket, backlog) != 0) fail(address, errno);
}

bool is_free_for_udp(const SocketAddress& address) {
  return try_bind(address, false, SOCK_DGRAM) || errno != EADDRINUSE;
}

UniqueFd bind_udp_socket(const SocketAddress& address) {
  UniqueFd socket = try_bind(address, true, SOCK_DGRAM);
  if (!socket) fail(address, errno, "UDP ");
  const int fd = socket.get();
  // QUIC finds the path's packet size by itself, and must not be fragmented (RFC 9000 §14).
  if (address.family() == AF_INET) {
    set_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
    set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
  } else {
    set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
  }
  set_option(fd, SOL_UDP, UDP_GRO, 1);
  // All of a worker's clients share these buffers. Only root gets past net.core.rmem_max and
  // wmem_max.
  for (const int name : {SO_RCVBUF, SO_SNDBUF, SO_RCVBUFFORCE, SO_SNDBUFFORCE})
    set_option(fd, SOL_SOCKET, name, 2 * 1024 * 1024);
  return socket;
}

void tune_listener(int socket) {
  ::fcntl(socket, F_SETFL, O_NONBLOCK);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, net::shallow_unsent_bytes);
}

bool is_dual_stack(int socket) {
  int only = 1;
  socklen_t size = sizeof only;
  return ::getsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &only, &size) == 0 && only == 0;
}

OwnedPath::~OwnedPath() {
  if (!path_.empty() && is_at(path_)) ::unlink(path_.c_str());
}

}  // namespace baton::master
