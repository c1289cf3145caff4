#include "server/access/client_address.hpp"

#include "core/text.hpp"

namespace baton::access {
namespace {

/// Some balancers add the port.
IpAddress parse_hop(std::string_view text) {
  if (text.starts_with('[')) {
    text = take_until(text, ']').substr(1);
  } else if (text.find(':') == text.rfind(':')) {
    text = text.substr(0, text.find(':'));
  }
  const auto address = IpAddress::parse(text);
  return address && !address->is_wildcard() ? *address : *IpAddress::parse("0.0.0.0");
}

}  // namespace

IpAddress client_address(IpAddress peer, std::string_view forwarded_for,
                         std::span<const Cidr> trusted_proxies) {
  while (!forwarded_for.empty() && any_contains(trusted_proxies, peer)) {
    const std::size_t comma = forwarded_for.rfind(',');
    const std::string_view hop = trim(forwarded_for.substr(comma + 1));
    if (!hop.empty()) peer = parse_hop(hop);
    forwarded_for = forwarded_for.substr(0, comma == std::string_view::npos ? 0 : comma);
  }
  return peer;
}

bool is_forwarded_https(const IpAddress& peer, std::string_view forwarded_proto,
                        std::span<const Cidr> trusted_proxies) {
  // In a chain of proxies, the first entry is from the one that faces the client.
  return equals_ignoring_case(trim(take_until(forwarded_proto, ',')), "https") &&
         any_contains(trusted_proxies, peer);
}

}  // namespace baton::access
