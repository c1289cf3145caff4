#pragma once

#include <string>
#include <string_view>

#include "core/text.hpp"

// Percent-encoding (RFC 3986 §2.1).
namespace baton {

/// Encodes each byte for which `is_kept` is false.
template <class IsKept>
std::string percent_encoded(std::string_view text, const IsKept& is_kept) {
  std::string encoded;
  for (const char c : text) {
    if (is_kept(c)) {
      encoded += c;
    } else {
      append_hex_byte(encoded, "%", c);
    }
  }
  return encoded;
}

/// As in a query, where "+" is a space. A malformed escape stays as it is.
inline std::string decode_form_value(std::string_view text) {
  std::string value;
  while (!text.empty()) {
    const bool is_escape = text.size() >= 3 && text.front() == '%';
    const auto byte = is_escape ? parse_number(text.substr(1, 2), 16) : std::nullopt;
    const char plain = text.front() == '+' ? ' ' : text.front();
    value += byte ? static_cast<char>(*byte) : plain;
    text.remove_prefix(byte ? 3 : 1);
  }
  return value;
}

}  // namespace baton
