#include "core/cidr.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/text.hpp"

namespace baton {

IpAddress masked(IpAddress address, unsigned bits) {
  for (std::uint8_t& byte : address.bytes) {
    const unsigned kept = std::min(bits, 8U);
    byte &= static_cast<std::uint8_t>(0xff00U >> kept);
    bits -= kept;
  }
  return address;
}

Cidr Cidr::parse(std::string_view text) {
  if (text == "unix") return {};
  const bool has_length = baton::contains(text, '/');
  const std::string_view address = take_until(text, '/');
  const auto base = IpAddress::parse(address);
  const unsigned width = baton::contains(address, ':') ? 128 : 32;
  const auto length = has_length ? parse_number(text) : width;
  if (!base || !length || *length > width) {
    throw std::invalid_argument(
        R"(expected an address or a CIDR range, such as "192.0.2.0/24" or "2001:db8::/32")");
  }
  const Cidr range{*base, static_cast<unsigned>(*length) + 128 - width};
  if (const IpAddress start = masked(*base, range.bits); start != *base) {
    throw std::invalid_argument(fmt::format(
        R"(this could mean the range "{}/{}" or the one address "{}"; write one of those)",
        start.text(), *length, address));
  }
  return range;
}

bool Cidr::contains(const IpAddress& address) const {
  return base.is_v4() == address.is_v4() && masked(address, bits) == base;
}

bool any_contains(std::span<const Cidr> ranges, const IpAddress& address) {
  return std::any_of(ranges.begin(), ranges.end(),
                     [&](const Cidr& range) { return range.contains(address); });
}

}  // namespace baton
