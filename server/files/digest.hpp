#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

// What is learned from a file's bytes. Each entity tag includes its quotes.
namespace baton::files {

// Hashing more than this would hold up a file's first reply for too long.
constexpr std::uint64_t max_hashed_size = 16 * 1024 * 1024;

std::string tag_of_bytes(std::string_view bytes);

/// Makes the same tag from bytes that come in parts.
class Hasher {
 public:
  Hasher();

  void add(std::string_view bytes);
  std::string tag() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

/// Tells whether bytes that come in parts are text in UTF-8 (RFC 3629 §4).
class Utf8Check {
 public:
  void add(std::string_view bytes);
  /// For bytes from the middle of a file, which may start and end inside a character.
  void add_sample(std::string_view bytes);
  bool passed() const { return !failed_ && pending_ == 0; }

 private:
  void add_byte(std::uint8_t byte);

  bool failed_ = false;
  std::uint8_t pending_ = 0;  // Continuation bytes to come, the next of which lies in low_..high_.
  std::uint8_t low_ = 0x80;
  std::uint8_t high_ = 0xBF;
};

}  // namespace baton::files
