#include "server/net/proxy_header.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace baton::net {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view text_start = "PROXY ";
constexpr std::string_view binary_start = "\r\n\r\n\0\r\nQUIT\n"sv;
constexpr std::string_view malformed = "the PROXY header is malformed";

bool is_port(std::string_view text) {
  return parse_number(text).value_or(UINT64_MAX) <= UINT16_MAX;
}

/// §2.1.
ProxyHeader parse_text(std::string_view input) {
  constexpr std::size_t max_size = 107;
  const std::size_t end = input.substr(0, max_size).find("\r\n");
  if (end == std::string_view::npos) return {.error = input.size() < max_size ? "" : malformed};
  std::string_view fields = input.substr(text_start.size(), end - text_start.size());
  const std::string_view family = take_until(fields, ' ');
  if (family == "UNKNOWN") return {.size = end + 2};
  const auto client = IpAddress::parse(take_until(fields, ' '));
  const auto server = IpAddress::parse(take_until(fields, ' '));
  const bool has_ports = is_port(take_until(fields, ' ')) && is_port(fields);
  if ((family != "TCP4" && family != "TCP6") || !client || !server || !has_ports) {
    return {.error = malformed};
  }
  return {.size = end + 2, .client = client};
}

/// §2.2.
ProxyHeader parse_binary(std::string_view input) {
  constexpr std::size_t fixed_size = 16;
  constexpr unsigned local_command = 0x20;
  constexpr unsigned proxy_command = 0x21;
  constexpr unsigned ipv4 = 1;
  constexpr unsigned ipv6 = 2;
  if (input.size() < fixed_size) return {};
  const auto byte = [&](std::size_t at) -> unsigned {
    return static_cast<std::uint8_t>(input[at]);
  };
  const unsigned command = byte(12);
  const unsigned family = byte(13) >> 4;
  const std::size_t size = fixed_size + (byte(14) << 8 | byte(15));
  if (command != local_command && command != proxy_command) return {.error = malformed};
  if (size > max_proxy_header_size) return {.error = "the PROXY header is too long"};
  if (input.size() < size) return {};
  if (command == local_command || (family != ipv4 && family != ipv6)) return {.size = size};
  const std::size_t address_size = family == ipv4 ? 4 : 16;
  if (size < fixed_size + 2 * address_size + 4) return {.error = malformed};
  IpAddress client = IpAddress::parse("0.0.0.0").value();
  std::copy_n(input.begin() + fixed_size, address_size, client.bytes.end() - address_size);
  return {.size = size, .client = client};
}

}  // namespace

ProxyHeader parse_proxy_header(std::string_view input) {
  ProxyHeader header;
  if (input.starts_with(text_start)) {
    header = parse_text(input);
  } else if (input.starts_with(binary_start)) {
    header = parse_binary(input);
  } else if (!text_start.starts_with(input) && !binary_start.starts_with(input)) {
    header.error = "the connection does not start with a PROXY header";
  }
  // All zeros stands for the peers of Unix sockets, which may be trusted.
  if (header.client == IpAddress{}) header.client = IpAddress::parse("0.0.0.0");
  return header;
}

}  // namespace baton::net
