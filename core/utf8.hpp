#pragma once

#include <cstdint>

namespace baton {

/// Follows text in UTF-8 one byte at a time (RFC 3629 §4).
class Utf8Reader {
 public:
  /// Returns whether `c` may come next.
  bool add(char c) {
    const auto byte = static_cast<std::uint8_t>(c);
    if (pending_ > 0) {
      const bool fits = byte >= low_ && byte <= high_;
      --pending_;
      low_ = 0x80;
      high_ = 0xBF;
      return fits;
    }
    if (byte < 0x80) return true;
    pending_ = byte >= 0xF0 ? 3 : byte >= 0xE0 ? 2 : 1;
    low_ = byte == 0xE0 ? 0xA0 : byte == 0xF0 ? 0x90 : 0x80;
    high_ = byte == 0xED ? 0x9F : byte == 0xF4 ? 0x8F : 0xBF;
    return byte >= 0xC2 && byte <= 0xF4;
  }

  bool is_between_characters() const { return pending_ == 0; }

 private:
  std::uint8_t pending_ = 0;  // Continuation bytes to come, the next of which lies in low_..high_.
  std::uint8_t low_ = 0x80;
  std::uint8_t high_ = 0xBF;
};

}  // namespace baton
