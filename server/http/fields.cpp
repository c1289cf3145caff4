#include "server/http/fields.hpp"

#include <array>
#include <utility>

#include "core/name_table.hpp"
#include "core/text.hpp"

namespace baton::http {
namespace {

/// The names in HPACK's static table that replies use (RFC 7541 appendix A).
constexpr auto static_names = std::to_array<Named<std::size_t>>({
    {":status", 8},
    {"accept-ranges", 18},
    {"access-control-allow-origin", 20},
    {"allow", 22},
    {"cache-control", 24},
    {"content-disposition", 25},
    {"content-encoding", 26},
    {"content-length", 28},
    {"content-range", 30},
    {"content-type", 31},
    {"date", 33},
    {"etag", 34},
    {"expires", 36},
    {"last-modified", 44},
    {"link", 45},
    {"location", 46},
    {"retry-after", 53},
    {"set-cookie", 55},
    {"strict-transport-security", 56},
    {"vary", 59},
    {"www-authenticate", 61},
});

constexpr auto names_by_index = [] {
  std::array<std::string_view, static_names.back().value + 1> names;
  for (const auto& [name, index] : static_names) names.at(index) = name;
  return names;
}();

std::size_t take_integer(std::string_view& bytes, int prefix_bits) {
  const auto take_byte = [&] {
    return static_cast<std::uint8_t>(std::exchange(bytes, bytes.substr(1)).front());
  };
  std::size_t value = take_byte();
  if (value < (std::size_t{1} << prefix_bits) - 1) return value;
  for (int shift = 0;; shift += 7) {
    const std::size_t byte = take_byte();
    value += (byte & 127) << shift;
    if (byte < 128) return value;
  }
}

std::string_view take_string(std::string_view& bytes) {
  const std::size_t size = take_integer(bytes, 7);
  return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

std::size_t static_index(std::string_view name) {
  static constexpr NameTable indexes(static_names);
  const std::size_t* index = indexes.find(name);
  return index != nullptr ? *index : 0;
}

void append_string(std::string& out, std::string_view text) {
  append_prefixed_integer(out, 0, 7, text.size());
  out += text;
}

/// A literal field without indexing (RFC 7541 §6.2.2).
void append_literal(std::string& out, std::string_view name, std::string_view value) {
  const std::size_t index = static_index(name);
  append_prefixed_integer(out, 0, 4, index);
  if (index == 0) append_string(out, lower_case(name));
  append_string(out, value);
}

}  // namespace

void append_prefixed_integer(std::string& out, std::uint8_t high_bits, int prefix_bits,
                             std::size_t value) {
  const std::size_t prefix_max = (std::size_t{1} << prefix_bits) - 1;
  out += static_cast<char>(high_bits | std::min(value, prefix_max));
  if (value < prefix_max) return;
  for (value -= prefix_max; value >= 128; value >>= 7) out += static_cast<char>(value | 128);
  out += static_cast<char>(value);
}

void append_field(std::string& out, FieldFormat format, std::string_view name,
                  std::string_view value) {
  if (format == FieldFormat::packed) return append_literal(out, name, value);
  out.append(name).append(": ").append(value).append("\r\n");
}

PackedField take_packed_field(std::string_view& bytes) {
  PackedField field{.bytes = bytes};
  field.name_index = take_integer(bytes, 4);
  field.strings = bytes;
  field.name = field.name_index != 0 ? names_by_index.at(field.name_index) : take_string(bytes);
  field.value = take_string(bytes);
  field.bytes.remove_suffix(bytes.size());
  field.strings.remove_suffix(bytes.size());
  return field;
}

FieldBlock& FieldBlock::add(std::string_view name, std::string_view value) {
  append_field(text_, FieldFormat::text, name, value);
  return *this;
}

void FieldBlock::pack() const {
  std::string packed;  // If memory runs out, no part of a block may pass for the whole.
  for (std::string_view lines = text_; !lines.empty();) {
    std::string_view line = take_line(lines);
    const std::string_view name = take_until(line, ':');
    append_literal(packed, name, line.substr(1));
  }
  packed_ = std::move(packed);
}

}  // namespace baton::http
