#pragma once

#include <array>
#include <string_view>

namespace baton {

/// A set of bytes that is made at compile time. Asking it takes one load, so it is for the checks
/// that every request goes through.
class CharacterSet {
 public:
  /// Has the characters for which `is_member` is true, and those in `others`.
  consteval explicit CharacterSet(bool (*is_member)(char), std::string_view others = {}) {
    for (std::size_t byte = 0; byte < members_.size(); ++byte) {
      members_[byte] = is_member(static_cast<char>(byte));
    }
    for (const char c : others) members_[static_cast<unsigned char>(c)] = true;
  }

  constexpr bool has(char c) const { return members_[static_cast<unsigned char>(c)]; }

  constexpr bool has_all(std::string_view text) const {
    bool result = true;
    for (const char c : text) result &= has(c);
    return result;
  }

 private:
  std::array<bool, 256> members_{};
};

}  // namespace baton
