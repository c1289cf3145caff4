#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"
#include "server/http/rule_pattern.hpp"

// The syntax that _redirects and _headers have in common.
namespace baton::http {

// A tenant may write these files, so what they can make one request cost is bounded.
constexpr std::size_t max_expanded_size = 16 * 1024;

/// What is wrong with the lines that baton cannot follow.
struct RuleFaults {
  std::size_t most_per_file;
  std::vector<std::string> lines;  // Each as "/FILE:LINE: MESSAGE".
};

/// Calls `read(line, number)` for each line that says something, and notes what it returns or
/// throws. `fail_closed(line, number)` then closes the paths of a line that might be a guard, and
/// says if it did.
void read_rule_lines(std::string_view path, std::string_view text, RuleFaults& faults,
                     const std::function<std::string_view(std::string_view, std::size_t)>& read,
                     const std::function<bool(std::string_view, std::size_t)>& fail_closed);

std::string_view first_word(std::string_view line);
/// Up to a comment.
std::vector<std::string_view> words_of(std::string_view line);
bool is_url(std::string_view word);
/// Netlify reads "old" as "/old".
std::string parse_source(std::string_view word);

/// Appends `text`, but lets `append_value(name)` stand in for each `:name` where it returns true.
/// The longest such name counts, so ":id_big" may be the value of :id and then "_big".
template <class Append>
void fill_in(std::string_view text, std::string& out, const Append& append_value) {
  while (contains(text, ':') && out.size() <= max_expanded_size) {
    out += take_until(text, ':');
    std::string_view name = placeholder_at({text.begin() - 1, text.end()});
    while (!name.empty() && !append_value(name)) name.remove_suffix(1);
    if (name.empty()) out += ':';
    text.remove_prefix(name.size());
  }
  out += text;
}

}  // namespace baton::http
