#pragma once

#include <optional>
#include <string_view>

#include "core/address.hpp"

// HAProxy's PROXY protocol, with which a TCP balancer names its client. Sections are those of its
// specification, proxy-protocol.txt.
namespace baton::net {

/// Version 2 allows 64 KiB, but balancers add only a few short fields to the addresses.
constexpr std::size_t max_proxy_header_size = 4096;

struct ProxyHeader {
  std::size_t size = 0;  // If it is 0 and there is no error, more input is needed.
  std::string_view error;
  std::optional<IpAddress> client;  // Nothing for the balancer's own checks.
};

/// Reads a header of either version from the start of `input`.
ProxyHeader parse_proxy_header(std::string_view input);

}  // namespace baton::net
