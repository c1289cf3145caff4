#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/utf8.hpp"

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
  bool passed() const { return !failed_ && reader_.is_between_characters(); }

 private:
  Utf8Reader reader_;
  bool failed_ = false;
};

}  // namespace baton::files
