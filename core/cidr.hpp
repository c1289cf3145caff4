#pragma once

#include <span>
#include <string_view>

#include "core/address.hpp"

namespace baton {

/// A range of addresses of one family.
struct Cidr {
  IpAddress base;
  unsigned bits = 128;  // Of the mapped form, so 96 or more for IPv4.

  /// Takes "192.0.2.0/24", one address, or "unix" for the peers of Unix sockets.
  /// Throws std::invalid_argument, saying what would be right.
  static Cidr parse(std::string_view text);
  bool contains(const IpAddress& address) const;
};

bool any_contains(std::span<const Cidr> ranges, const IpAddress& address);

/// `address` with all but its first `bits` bits cleared.
IpAddress masked(IpAddress address, unsigned bits);

}  // namespace baton
