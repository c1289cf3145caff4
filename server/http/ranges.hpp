#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace baton::http {

// More than PDF viewers and zsync ask for at once. Each range costs a part head and a write.
constexpr std::size_t max_ranges = 32;

struct Range {
  std::uint64_t first;
  std::uint64_t last;

  std::uint64_t size() const { return last - first + 1; }
  bool operator==(const Range&) const = default;
};

struct RangeChoice {
  enum class Kind { whole, partial, unsatisfiable };

  Kind kind = Kind::whole;
  std::array<Range, max_ranges> storage{};
  std::size_t count = 0;

  std::span<const Range> ranges() const { return std::span(storage).first(count); }
};

/// Picks the bytes to send for a Range header (RFC 9110 §14.2).
/// A header that we cannot use selects the whole file, never an error.
RangeChoice choose_ranges(std::string_view header, std::uint64_t file_size);

}  // namespace baton::http
