#include "core/text.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/character_set.hpp"

namespace baton {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = to_lower(c);
  return lower;
}

bool is_token(std::string_view text) {
  static constexpr CharacterSet characters(is_alphanumeric, "!#$%&'*+-.^_`|~");
  return !text.empty() && characters.has_all(text);
}

bool is_one_line(std::string_view text) {
  static constexpr CharacterSet characters([](char c) { return !is_control(c); }, "\t");
  return characters.has_all(text);
}

std::optional<std::uint64_t> parse_number(std::string_view text, int base) {
  std::uint64_t number = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

void append_number(std::string& out, std::uint64_t number) {
  std::array<char, 20> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  out.append(digits.data(), static_cast<std::size_t>(end - digits.data()));
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

void append_hex_byte(std::string& out, std::string_view prefix, char byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  const auto value = static_cast<unsigned char>(byte);
  out += prefix;
  out += digits[value >> 4];
  out += digits[value & 15];
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::size_t StringHash::operator()(std::string_view text) const {
  return XXH3_64bits(text.data(), text.size());
}

}  // namespace baton
