#include "server/http/ranges.hpp"

#include <algorithm>
#include <optional>

#include "core/text.hpp"

namespace baton::http {
namespace {

/// A number too large to hold is still valid, and past the end of any file.
std::optional<std::uint64_t> parse_position(std::string_view text) {
  if (text.empty() || !std::all_of(text.begin(), text.end(), is_digit)) return std::nullopt;
  return parse_number(text).value_or(UINT64_MAX);
}

/// Nothing if `spec` is malformed. The range starts past the file if it is unsatisfiable.
std::optional<Range> parse_range(std::string_view spec, std::uint64_t file_size) {
  if (!contains(spec, '-')) return std::nullopt;
  const std::string_view start = take_until(spec, '-');
  const auto end = spec.empty() && !start.empty() ? UINT64_MAX : parse_position(spec);
  if (!end) return std::nullopt;
  if (start.empty()) return Range{file_size - std::min(*end, file_size), file_size - 1};
  const auto first = parse_position(start);
  if (!first || *first > *end) return std::nullopt;
  return Range{*first, std::min(*end, file_size - 1)};
}

}  // namespace

RangeChoice choose_ranges(std::string_view header, std::uint64_t file_size) {
  // No range of an empty file can be described, and CDNs take a 416 for one as a failure.
  if (file_size == 0 || !equals_ignoring_case(take_until(header, '='), "bytes")) return {};
  RangeChoice choice;
  std::size_t specs = 0;
  std::uint64_t total = 0;
  while (!header.empty()) {
    const std::string_view spec = trim(take_until(header, ','));
    if (spec.empty()) continue;
    const auto range = parse_range(spec, file_size);
    if (!range || ++specs > max_ranges) return {};
    if (range->first >= file_size) continue;
    total += range->size();
    if (total > file_size) return {};  // Overlaps would multiply the reply (RFC 9110 §17.15).
    choice.storage.at(choice.count++) = *range;
  }
  if (specs == 0) return {};
  choice.kind = choice.count > 0 ? RangeChoice::Kind::partial : RangeChoice::Kind::unsatisfiable;
  return choice;
}

}  // namespace baton::http
