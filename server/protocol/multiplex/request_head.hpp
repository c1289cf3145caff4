#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/request.hpp"

namespace baton::protocol {

/// RFC 9218 §4.
struct Priority {
  std::uint8_t urgency = 3;  // 0 goes first.
  bool is_incremental = false;

  /// Reads one line of a Priority field. What it does not name or understand stays as it is.
  void read(std::string_view value);
};

/// What a field counts for besides its name and value (RFC 9113 §6.5.2).
constexpr std::size_t field_overhead = 32;
/// Somewhat more than header_size gets a 431. Far more is an attack through compression, which
/// would cost too much even to skip.
constexpr std::size_t max_head_excess_factor = 4;

/// Checks the fields of one request, and keeps them. HTTP/2 (RFC 9113 §8.2 and §8.3) and HTTP/3
/// (RFC 9114 §4.2 and §4.3) have the same rules.
class RequestHead {
 public:
  void add(std::string_view name, std::string_view value);
  /// Why the request is malformed, or empty. Only for a head that has had all its fields.
  std::string_view fault() const;
  /// Points `request` at the fields. Returns a status if it is to be refused, or else 0.
  int fill(http::Request& request) const;

  std::optional<std::uint64_t> content_length() const { return content_length_; }
  Priority priority() const { return priority_; }

  /// Makes it as new, but for its buffers.
  void clear();
  std::size_t memory_size() const;

 private:
  enum class Kind : std::uint8_t { method, scheme, authority, path, regular };

  struct Kept {
    Kind kind;
    std::uint32_t name_size;
    std::uint32_t value_size;
  };

  void add_pseudo(std::string_view name, std::string_view value);
  void add_regular(std::string_view name, std::string_view value);
  void add_other(std::string_view name, std::string_view value);
  void keep(Kind kind, std::string_view name, std::string_view value);
  bool has(Kind kind) const { return (seen_ >> static_cast<unsigned>(kind) & 1U) != 0; }
  void mark(Kind kind) { seen_ |= 1U << static_cast<unsigned>(kind); }

  std::string text_;  // Names and values, end to end.
  std::vector<Kept> kept_;
  std::string other_lines_;  // As in http::Request::field_lines.
  std::string_view fault_;
  std::optional<std::uint64_t> content_length_;
  unsigned seen_ = 0;  // A bit for each Kind.
  Priority priority_;
  bool is_connect_ = false;
};

}  // namespace baton::protocol
