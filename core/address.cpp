#include "core/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "core/text.hpp"

namespace baton {
namespace {

constexpr std::size_t v4_offset = 12;
constexpr IpAddress any_v4{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
constexpr std::size_t path_offset = offsetof(sockaddr_un, sun_path);

std::vector<IpAddress> look_up(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    throw std::invalid_argument(
        fmt::format("cannot find the host \"{}\": {}", host, ::gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(first, ::freeaddrinfo);
  std::vector<IpAddress> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    NativeAddress native;
    std::memcpy(&native.storage, entry->ai_addr, entry->ai_addrlen);
    const IpAddress ip = SocketAddress::from_native(native).ip;
    if (std::find(found.begin(), found.end(), ip) == found.end()) found.push_back(ip);
  }
  return found;
}

std::vector<IpAddress> resolve_host(std::string_view host) {
  if (host.empty()) return {any_v4, IpAddress{}};
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (bracketed != contains(host, ':')) {
    throw std::invalid_argument("an IPv6 address goes in brackets, as in \"[::1]:8080\"");
  }
  if (const auto ip = IpAddress::parse(host)) return {*ip};
  // The resolver would read "127.1" and "0" as addresses.
  if (bracketed || host.find_first_not_of("0123456789.") == std::string_view::npos) {
    throw std::invalid_argument(fmt::format("\"{}\" is not an IP address", host));
  }
  if (host == "*") throw std::invalid_argument("every address is written as in \":8080\"");
  return look_up(std::string(host));
}

SocketAddress unix_address(std::string_view path) {
  constexpr std::size_t max_size = sizeof(sockaddr_un::sun_path) - 1;
  if (path.empty() || path.size() > max_size) {
    throw std::invalid_argument(fmt::format("a socket's path takes 1 to {} bytes", max_size));
  }
  return {.path = std::string(path)};
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  std::array<char, INET6_ADDRSTRLEN> terminated{};
  if (text.size() >= terminated.size() || contains(text, '\0')) return std::nullopt;
  text.copy(terminated.data(), text.size());
  IpAddress ip = any_v4;
  if (::inet_pton(AF_INET, terminated.data(), &ip.bytes[v4_offset]) == 1) return ip;
  if (::inet_pton(AF_INET6, terminated.data(), ip.bytes.data()) == 1) return ip;
  return std::nullopt;
}

bool IpAddress::is_v4() const {
  return std::memcmp(bytes.data(), any_v4.bytes.data(), v4_offset) == 0;
}

bool IpAddress::is_wildcard() const {
  return *this == any_v4 || *this == IpAddress{};
}

std::string IpAddress::text() const {
  std::string text;
  append_to(text);
  return text;
}

void IpAddress::append_to(std::string& out) const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (!is_v4()) {
    out += ::inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
    return;
  }
  // inet_ntop uses sprintf, which would be most of an access log line's cost.
  char* end = text.data();
  for (std::size_t i = v4_offset; i < bytes.size(); ++i) {
    end = std::to_chars(end, end + 3, bytes[i]).ptr;
    *end++ = '.';
  }
  out.append(text.data(), static_cast<std::size_t>(end - 1 - text.data()));
}

SocketAddress SocketAddress::from_native(const NativeAddress& native) {
  SocketAddress address;
  if (native.storage.ss_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(native.storage);
    address.ip = any_v4;
    std::memcpy(&address.ip.bytes[v4_offset], &v4.sin_addr, sizeof v4.sin_addr);
    address.port = ntohs(v4.sin_port);
  } else if (native.storage.ss_family == AF_INET6) {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(native.storage);
    std::memcpy(address.ip.bytes.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
    address.port = ntohs(v6.sin6_port);
  } else if (native.storage.ss_family == AF_UNIX && native.size > path_offset) {
    const auto& local = reinterpret_cast<const sockaddr_un&>(native.storage);
    address.path.assign(local.sun_path, native.size - path_offset);
    if (address.path.back() == '\0') address.path.pop_back();
  }
  return address;
}

NativeAddress SocketAddress::to_native() const {
  NativeAddress native;
  native.storage.ss_family = static_cast<sa_family_t>(family());
  if (is_unix()) {
    auto& local = reinterpret_cast<sockaddr_un&>(native.storage);
    const std::size_t size = path.copy(local.sun_path, sizeof local.sun_path - 1);
    native.size = static_cast<socklen_t>(path_offset + size);
  } else if (ip.is_v4()) {
    auto& v4 = reinterpret_cast<sockaddr_in&>(native.storage);
    std::memcpy(&v4.sin_addr, &ip.bytes[v4_offset], sizeof v4.sin_addr);
    v4.sin_port = htons(port);
    native.size = sizeof v4;
  } else {
    auto& v6 = reinterpret_cast<sockaddr_in6&>(native.storage);
    std::memcpy(&v6.sin6_addr, ip.bytes.data(), sizeof v6.sin6_addr);
    v6.sin6_port = htons(port);
    native.size = sizeof v6;
  }
  return native;
}

int SocketAddress::family() const {
  if (is_unix()) return AF_UNIX;
  return ip.is_v4() ? AF_INET : AF_INET6;
}

bool SocketAddress::covers(const SocketAddress& other) const {
  if (is_unix() || !ip.is_wildcard()) return *this == other;
  return port == other.port && family() == other.family();
}

std::string SocketAddress::text() const {
  if (is_unix()) return "unix:" + path;
  const std::string host = ip.text();
  return ip.is_v4() ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

std::vector<SocketAddress> resolve_address(std::string_view text) {
  constexpr std::string_view unix_prefix = "unix:";
  if (text.starts_with(unix_prefix)) return {unix_address(text.substr(unix_prefix.size()))};
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']') || contains(text, '/')) {
    throw std::invalid_argument(
        R"(expected an address and port, such as "127.0.0.1:8080", "[::1]:8080" or ":8080")");
  }
  const auto port = parse_number(text.substr(colon + 1));
  if (!port || *port > UINT16_MAX) {
    throw std::invalid_argument("the port must be a number from 0 to 65535");
  }
  std::vector<SocketAddress> addresses;
  for (const IpAddress& ip : resolve_host(text.substr(0, colon))) {
    addresses.push_back({.ip = ip, .port = static_cast<std::uint16_t>(*port)});
  }
  return addresses;
}

SocketAddress local_address(int socket) {
  NativeAddress native;
  ::getsockname(socket, native.get(), &native.size);
  return SocketAddress::from_native(native);
}

}  // namespace baton
