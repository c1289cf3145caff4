#include "core/escape.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "core/utf8.hpp"

namespace baton {
namespace {

constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

bool is_plain(char c) {
  return c >= 0x20 && c < 0x7f && c != '"' && c != '\\';
}

/// The size of the well-formed character at the start of `text`, or 0.
std::size_t utf8_size(std::string_view text) {
  Utf8Reader reader;
  for (std::size_t i = 0; i < text.size() && reader.add(text[i]); ++i) {
    if (reader.is_between_characters()) return i + 1;
  }
  return 0;
}

/// `append_one` escapes the start of the text, and returns how many bytes that took.
template <class AppendOne>
void append_escaped(std::string& out, std::string_view text, std::size_t max_size,
                    AppendOne append_one) {
  if (text.size() <= max_size && std::all_of(text.begin(), text.end(), is_plain)) {
    out += text;
    return;
  }
  constexpr std::size_t reserve = std::string_view("\\u0000...").size();
  const std::size_t start = out.size();
  while (!text.empty() && out.size() - start + reserve <= max_size) {
    text.remove_prefix(append_one(text));
  }
  if (!text.empty()) out += "...";
}

}  // namespace

void append_log_escaped(std::string& out, std::string_view text, std::size_t max_size) {
  append_escaped(out, text, max_size, [&](std::string_view rest) -> std::size_t {
    if (is_plain(rest.front())) {
      out += rest.front();
    } else {
      append_hex_byte(out, "\\x", rest.front());
    }
    return 1;
  });
}

std::string printable(std::string_view text, std::size_t max_size) {
  std::string out;
  append_escaped(out, text, max_size, [&](std::string_view rest) -> std::size_t {
    const std::size_t size = utf8_size(rest);
    // Terminals obey U+0080 to U+009F too. Once the first byte is escaped, the second is not UTF-8.
    const bool is_c1_control = size == 2 && rest.substr(0, size) < "\xC2\xA0";
    if (size == 0 || is_c1_control || is_control(rest.front())) {
      append_hex_byte(out, "\\x", rest.front());
      return 1;
    }
    out += rest.substr(0, size);
    return size;
  });
  return out;
}

void append_json_escaped(std::string& out, std::string_view text, std::size_t max_size) {
  append_escaped(out, text, max_size, [&](std::string_view rest) {
    const std::size_t size = utf8_size(rest);
    if (size == 1 && !is_plain(rest.front())) {
      append_hex_byte(out, "\\u00", rest.front());
    } else {
      out += size == 0 ? replacement_character : rest.substr(0, size);
    }
    return std::max<std::size_t>(size, 1);
  });
}

std::string html_escaped(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const char c = text.front();
    const std::size_t size = utf8_size(text);
    if (contains("&<>\"'", c)) {
      append_hex_byte(out, "&#x", c);
      out += ';';
    } else {
      out += size == 0 || is_control(c) ? replacement_character : text.substr(0, size);
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return out;
}

}  // namespace baton
