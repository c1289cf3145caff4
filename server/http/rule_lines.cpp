#include "server/http/rule_lines.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace baton::http {

void read_rule_lines(std::string_view path, std::string_view text, RuleFaults& faults,
                     const std::function<std::string_view(std::string_view, std::size_t)>& read,
                     const std::function<bool(std::string_view, std::size_t)>& fail_closed) {
  std::string plain(without_bom(text));
  // Text that was pasted from a web page has these in place of spaces.
  constexpr std::string_view no_break_space = "\xC2\xA0";
  for (auto at = plain.find(no_break_space); at != plain.npos;
       at = plain.find(no_break_space, at)) {
    plain.replace(at, no_break_space.size(), "  ");
  }
  text = plain;
  std::size_t fault_count = 0;
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    if (line = trim(line); line.empty() || line.starts_with('#')) continue;
    std::string fault;
    try {
      fault = read(line, number);
    } catch (const std::invalid_argument& error) {
      const char* outcome =
          fail_closed(line, number) ? "it may be a guard, so its paths are closed" : "skipped";
      fault = fmt::format("{}: {:.200}", outcome, error.what());
    }
    if (fault.empty() || ++fault_count > faults.most_per_file) continue;
    faults.lines.push_back(fmt::format("{}:{}: {}", path, number, fault));
  }
  if (fault_count <= faults.most_per_file) return;
  faults.lines.push_back(fmt::format("{}: {} more lines have mistakes; baton -t names all", path,
                                     fault_count - faults.most_per_file));
}

std::string_view first_word(std::string_view line) {
  return line.substr(0, line.find_first_of(" \t"));
}

std::vector<std::string_view> words_of(std::string_view line) {
  if (!is_one_line(line)) {
    throw std::invalid_argument("the line has a control character; save the file as UTF-8");
  }
  std::vector<std::string_view> words;
  for (; !line.empty() && !line.starts_with('#'); line = trim(line.substr(words.back().size()))) {
    words.push_back(first_word(line));
  }
  return words;
}

bool is_url(std::string_view word) {
  return word.starts_with("http://") || word.starts_with("https://");
}

std::string parse_source(std::string_view word) {
  const bool names_scheme = word.find("://") != word.npos;
  return (word.starts_with('/') || names_scheme ? "" : "/") + std::string(word);
}

}  // namespace baton::http
