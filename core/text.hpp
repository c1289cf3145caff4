#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// ASCII helpers. Protocol text must not depend on the locale, so <cctype> is not used.
namespace baton {

constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

constexpr char to_lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c;
}

constexpr bool is_alphanumeric(char c) {
  return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z');
}

constexpr bool is_ascii(char c) {
  return static_cast<unsigned char>(c) < 0x80;
}

constexpr bool is_host_character(char c) {
  return is_alphanumeric(c) || c == '.' || c == '-' || c == '_';
}

constexpr bool is_control(char c) {
  return static_cast<unsigned char>(c) < 0x20 || c == 0x7f;
}

constexpr bool equals_ignoring_case(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (to_lower(a[i]) != to_lower(b[i])) return false;
  }
  return true;
}

/// Removes spaces and tabs from both ends.
constexpr std::string_view trim(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

/// Returns the text before the first `separator`, or all of it, and leaves what follows in `rest`.
constexpr std::string_view take_until(std::string_view& rest, char separator) {
  const std::size_t end = rest.find(separator);
  const std::string_view item = rest.substr(0, end);
  rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
  return item;
}

/// Like take_until(), for lines that end in LF or CRLF.
constexpr std::string_view take_line(std::string_view& rest) {
  const std::string_view line = take_until(rest, '\n');
  return line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
}

constexpr std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

constexpr bool contains(std::string_view text, char c) {
  return text.find(c) != std::string_view::npos;
}

std::string lower_case(std::string_view text);

/// Whether `text` is a token, as methods and header names are (RFC 9110 §5.6.2).
bool is_token(std::string_view text);

/// Whether it has no control character but tabs, as a field's value must.
bool is_one_line(std::string_view text);

/// Parses text that is digits and nothing else.
std::optional<std::uint64_t> parse_number(std::string_view text, int base = 10);

void append_number(std::string& out, std::uint64_t number);

/// Such as "1 file" or "2 files".
std::string count_of(std::uint64_t count, std::string_view noun);

/// Appends `prefix` and the byte as two upper-case hex digits.
void append_hex_byte(std::string& out, std::string_view prefix, char byte);

/// The form in which exec takes a list: pointers into `texts`, and then a null.
std::vector<char*> pointers_to(std::vector<std::string>& texts);

/// Lets a map with std::string keys be searched with a view, which needs no allocation.
struct StringHash {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  std::size_t operator()(std::string_view text) const;
};

}  // namespace baton
