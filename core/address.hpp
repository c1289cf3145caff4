#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace baton {

/// An IPv6 address, or an IPv4 address in its mapped form (::ffff:a.b.c.d).
struct IpAddress {
  std::array<std::uint8_t, 16> bytes{};

  static std::optional<IpAddress> parse(std::string_view text);
  bool is_v4() const;
  /// 0.0.0.0 or ::
  bool is_wildcard() const;
  void append_to(std::string& out) const;
  std::string text() const;
  bool operator==(const IpAddress&) const = default;
};

/// An address as the socket calls take and return it.
struct NativeAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

/// An IP address and port, or the path of a Unix socket.
struct SocketAddress {
  IpAddress ip;
  std::uint16_t port = 0;
  std::string path;  // A leading NUL marks the abstract namespace.

  static SocketAddress from_native(const NativeAddress& native);
  NativeAddress to_native() const;

  bool is_unix() const { return !path.empty(); }
  int family() const;
  /// Whether a socket bound to this address gets the connections made to `other`.
  bool covers(const SocketAddress& other) const;
  /// "127.0.0.1:80", "[::1]:80" or "unix:PATH".
  std::string text() const;
  bool operator==(const SocketAddress&) const = default;
};

/// The addresses that "HOST:PORT", "[IPV6]:PORT", ":PORT" or "unix:PATH" stands for.
/// Throws std::invalid_argument, saying what would be right.
std::vector<SocketAddress> resolve_address(std::string_view text);

SocketAddress local_address(int socket);

}  // namespace baton
