#include "server/http/fields.hpp"

#include <array>

#include "core/text.hpp"

namespace baton::http {
namespace {

struct StaticName {
  std::string_view name;
  std::size_t index;
};

/// The names in HPACK's static table that replies use (RFC 7541 appendix A).
constexpr auto static_names = std::to_array<StaticName>({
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
    {"strict-transport-security", 56},
    {"vary", 59},
    {"www-authenticate", 61},
});

std::size_t static_index(std::string_view name) {
  for (const StaticName& entry : static_names) {
    if (equals_ignoring_case(name, entry.name)) return entry.index;
  }
  return 0;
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
  if (format == FieldFormat::hpack) return append_literal(out, name, value);
  out.append(name).append(": ").append(value).append("\r\n");
}

FieldBlock& FieldBlock::add(std::string_view name, std::string_view value) {
  append_field(text_, FieldFormat::text, name, value);
  return *this;
}

void FieldBlock::encode_hpack() const {
  for (std::string_view lines = text_; !lines.empty();) {
    std::string_view line = take_line(lines);
    const std::string_view name = take_until(line, ':');
    append_literal(hpack_, name, line.substr(1));
  }
}

}  // namespace baton::http
