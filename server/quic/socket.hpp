#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/address.hpp"
#include "core/event_loop.hpp"
#include "server/quic/library.hpp"

namespace baton::quic {

/// An IP address and port, in the form that both the kernel and ngtcp2 take.
struct Address {
  static Address of(const ngtcp2_addr& native);

  socklen_t size() const { return raw.sa.sa_family == AF_INET ? sizeof raw.in : sizeof raw.in6; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(&raw), size()}; }
  /// It points into this.
  ngtcp2_addr native() const { return {const_cast<sockaddr*>(&raw.sa), size()}; }
  SocketAddress plain() const;
  bool operator==(const Address& other) const { return bytes() == other.bytes(); }

  ngtcp2_sockaddr_union raw{};
};

struct Path {
  Address local;  // The one that the client asked, even if the socket's is a wildcard.
  Address remote;

  ngtcp2_path native() const { return {local.native(), remote.native()}; }
};

/// The most that the kernel sends or receives in one piece, as many datagrams of one size.
constexpr std::size_t max_batch_size = 65507;

/// A worker's UDP socket at one address.
class Socket : Pinned {
 public:
  using Take = std::function<void(const Path& path, std::string_view datagram)>;

  /// `lanes` are the sockets of its group in their order, of which the last is this worker's. It
  /// holds the others open, since a socket's place changes when one before it is closed.
  Socket(EventLoop& loop, std::vector<UniqueFd> lanes);

  const SocketAddress& address() const { return address_; }
  std::size_t lane() const { return lanes_.size() - 1; }
  void watch();
  /// Whether it has had an event since the last receive().
  bool is_ready() const { return is_ready_; }

  /// Hands `take` one turn's share of what has arrived.
  void receive(const Take& take);
  /// Sends `bytes` as datagrams of `datagram_size`, of which the last may be shorter.
  void send(const Path& path, std::string_view bytes, std::size_t datagram_size);
  /// Whether the kernel's buffer is full. Sending is then a waste, so try again in a moment.
  bool is_full();

 private:
  struct Unsent {
    Path path;
    std::string bytes;
    std::size_t datagram_size;
  };

  /// Returns an errno value, or 0.
  int try_send(const Path& path, std::string_view bytes, std::size_t datagram_size) const;
  int fd() const { return lanes_.back().get(); }

  EventLoop& loop_;
  std::vector<UniqueFd> lanes_;
  SocketAddress address_;
  Address local_;
  std::optional<Watch> watch_;
  std::optional<Unsent> unsent_;
  bool is_ready_ = false;
};

}  // namespace baton::quic
