#include "server/nginx/match.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "server/nginx/syntax.hpp"

namespace baton::nginx {
namespace {

constexpr std::string_view metacharacters = "\\.^$|()[]{}*+?";
constexpr std::size_t npos = std::string_view::npos;

/// The index after the escape, character class or single character at `at`.
std::size_t next_token(std::string_view regex, std::size_t at) {
  if (regex[at] == '\\') return at + 2;
  if (regex[at] != '[') return at + 1;
  at += regex.substr(at).starts_with("[^") ? 2 : 1;
  if (regex.substr(at).starts_with(']')) ++at;
  while (at < regex.size() && regex[at] != ']') {
    if (regex.substr(at).starts_with("[:")) at = std::min(regex.find(":]", at), regex.size()) + 1;
    at += at < regex.size() && regex[at] == '\\' ? 2 : 1;
  }
  return at + 1;
}

bool has_top_level_choice(std::string_view regex) {
  while (!regex.empty() && regex.front() != '|') regex.remove_prefix(first_atom(regex).size());
  return !regex.empty();
}

/// The index of the first token that starts one of `starts`, or npos.
std::size_t find_token(std::string_view regex, std::initializer_list<std::string_view> starts) {
  for (std::size_t at = 0; at < regex.size(); at = next_token(regex, at)) {
    for (const std::string_view start : starts) {
      if (regex.substr(at).starts_with(start)) return at;
    }
  }
  return npos;
}

std::size_t find_lookaround(std::string_view regex) {
  return find_token(regex, {"(?!", "(?=", "(?<!", "(?<="});
}

/// Takes the characters that stand for themselves, once each, off the front of `regex`.
std::string take_literal(std::string_view& regex) {
  std::string literal;
  while (!regex.empty()) {
    const bool is_escaped = regex.size() > 1 && regex[0] == '\\' && !is_alphanumeric(regex[1]);
    const std::size_t size = is_escaped ? 2 : 1;
    if (!is_escaped && contains(metacharacters, regex[0])) break;
    if (size < regex.size() && contains("*+?{", regex[size])) break;
    literal += regex[size - 1];
    regex.remove_prefix(size);
  }
  return literal;
}

Pattern make_pattern(std::string text, bool ignore_case) {
  constexpr auto totals = std::to_array<std::string_view>(
      {"", "/", ".", ".*", ".+", "(.*)", "(.+)", "/.*", "/(.*)", "(/.*)"});
  // RE2 spells these two otherwise than PCRE does.
  for (std::size_t at = 0; (at = find_token(text, {"(?<"})) != npos;) text.insert(at + 2, "P");
  for (std::size_t at = 0; (at = find_token(text, {"\\Z"})) != npos;) text.replace(at, 2, "$");
  Pattern pattern{text, ignore_case, config::Regex(text, ignore_case)};
  std::string_view rest = text;
  const bool is_anchored = rest.starts_with('^');
  rest.remove_prefix(is_anchored ? 1 : 0);
  const bool ends_open = rest.ends_with("*$") || rest.ends_with("+$") || rest.ends_with(")$");
  pattern.is_total =
      std::ranges::count(totals, rest.substr(0, rest.size() - (ends_open ? 1 : 0))) > 0;
  if (!is_anchored || has_top_level_choice(text)) return pattern;
  std::string& prefix = pattern.prefix = take_literal(rest);
  if (rest == "$") pattern.literal = prefix;
  const auto has_case = [](char c) { return is_alphanumeric(c) || !is_ascii(c); };
  if (ignore_case) prefix.erase(std::ranges::find_if(prefix, has_case), prefix.end());
  return pattern;
}

/// A lookahead at a fixed place in the path is the same as a second expression.
Pattern split_lookahead(const std::string& pcre, std::size_t at, bool ignore_case) {
  const std::string before = pcre.substr(0, at);
  const std::string group(first_atom(std::string_view(pcre).substr(at)));
  const std::string after = pcre.substr(at + group.size());
  // Other paths that this would take for dotfiles are hidden by baton anyway.
  const bool is_for_dotfiles = before == "/\\." && group.starts_with("(?!well-known");
  const std::string start = (is_for_dotfiles ? "^" : "") + before;
  std::string_view rest = std::string_view(start).substr(start.empty() ? 0 : 1);
  take_literal(rest);
  if (!start.starts_with('^') || !rest.empty() || group[2] == '<' || has_top_level_choice(pcre) ||
      after.find_first_of("*+?{") == 0 || find_lookaround(group.substr(1) + after) != npos) {
    throw Untranslatable("RE2 has no lookaround, and this one cannot be written without");
  }
  const auto second =
      std::make_shared<Pattern>(make_pattern(start + "(?:" + group.substr(3), ignore_case));
  // Later groups keep their numbers.
  std::string groups;
  for (int number = 1; second->regex.has_group(std::to_string(number)); ++number) groups += "()";
  Pattern pattern = make_pattern(before + groups + after, ignore_case);
  pattern.is_total = false;
  pattern.literal.clear();
  pattern.lookahead = second;
  pattern.is_lookahead_negative = group[2] == '!';
  return pattern;
}

/// A final .* asks for nothing, and a final .+ for one character.
std::string without_open_end(std::string regex) {
  static const config::Regex open_end(R"((^|[^\\])(\.[*+]|\([^()|\\]*\.[*+]\))\$?$)");
  if (regex.ends_with("(/.*)?$")) regex.replace(regex.rfind('('), npos, "(/|$)");
  if (!open_end.matches(regex)) return regex;
  const std::size_t dot = regex.rfind('.');
  return regex.substr(0, regex[dot + 1] == '+' ? dot + 1 : dot) +
         (regex.find(')', dot) != npos ? ")" : "");
}

/// Matches the end of whatever `whole` matches, since each character may also lie before the start
/// of the text. A NUL, which no path has, stands for $. In doubt the result matches any text.
config::Regex regex_for_ends(const std::string& whole, bool ignore_case) try {
  static const config::Regex unusual(R"(\\[0-9xpPQbBzAC]|\{[^0-9]|\(\?[a-z]*m)");
  if (unusual.matches(whole)) return config::Regex("");
  const std::string closed = without_open_end(whole);
  std::string text;
  for (std::string_view rest = closed; !rest.empty();) {
    const std::size_t size = rest.starts_with("(?")  ? rest.find_first_of(":>)") + 1
                             : rest.starts_with('{') ? std::min(rest.find('}'), rest.size() - 1) + 1
                                                     : next_token(rest, 0);
    const std::string token(rest.substr(0, size));
    text += token == "$" ? "\\x00" : contains("()|*+?{^", token[0]) ? token : "(?:^|" + token + ')';
    rest.remove_prefix(token.size());
  }
  return config::Regex("(?:" + text + ")$", ignore_case);
} catch (const Untranslatable&) {
  return config::Regex("");  // It has grown too large for RE2.
}

/// The part of a regex up to the last slash that every match has, or empty.
std::string up_to_last_slash(std::string_view regex) {
  std::size_t size = 0;
  for (std::size_t at = 0; at < regex.size() && !has_top_level_choice(regex);) {
    const std::string_view atom = first_atom(regex.substr(at));
    at += atom.size();
    if (atom == "/" && regex.find_first_of("*?{", at) != at) size = at;
  }
  return std::string(regex.substr(0, size));
}

/// The size of the longest start of `ending` with which `text` ends.
std::size_t overlap(std::string_view text, std::string_view ending) {
  while (!text.ends_with(ending)) ending.remove_suffix(1);
  return ending.size();
}

bool are_compatible(std::string_view one, std::string_view other) {
  return one.starts_with(other) || other.starts_with(one);
}

}  // namespace

std::string_view first_atom(std::string_view regex) {
  std::size_t at = 0;
  int depth = 0;
  do {
    depth += regex[at] == '(' ? 1 : regex[at] == ')' ? -1 : 0;
    at = next_token(regex, at);
  } while (depth > 0 && at < regex.size());
  return regex.substr(0, at);
}

std::string regex_escaped(std::string_view literal) {
  std::string regex;
  for (const char c : literal) regex.append(contains(metacharacters, c) ? "\\" : "") += c;
  return regex;
}

bool Pattern::matches(std::string_view path) const {
  // A list of redirects may have thousands of patterns, and these tests rule out nearly all.
  if (!path.starts_with(prefix) || (!literal.empty() && literal.size() != path.size()))
    return false;
  return regex.matches(path) && (!lookahead || lookahead->matches(path) != is_lookahead_negative);
}

bool Pattern::may_end_in(std::string_view end, std::size_t least) const {
  if (!literal.empty()) return lower_case(literal).ends_with(lower_case(end));
  if (!end_regex) end_regex = regex_for_ends(text, ignores_case);
  const std::string closed =
      std::string(end) + std::string(static_cast<std::size_t>(std::ranges::count(text, '$')), '\0');
  for (std::size_t size = least; size <= closed.size(); ++size) {
    if (end_regex->matches(closed.substr(0, size))) return true;
  }
  return false;
}

PatternPointer Patterns::compile(const std::string& pcre, bool ignore_case) {
  PatternPointer& pattern = compiled_[{pcre, ignore_case}];
  if (pattern) return pattern;
  const std::size_t at = find_lookaround(pcre);
  return pattern = std::make_shared<Pattern>(at == npos ? make_pattern(pcre, ignore_case)
                                                        : split_lookahead(pcre, at, ignore_case));
}

PatternPointer Patterns::widen(const std::string& pcre, bool ignore_case) try {
  std::string text = pcre;
  for (std::size_t at = 0; (at = find_lookaround(text)) != npos;) {
    text.replace(at, first_atom(std::string_view(text).substr(at)).size(), "(?:)");
  }
  return compile(text, ignore_case);
} catch (const Untranslatable&) {
  if (!pcre.starts_with('^') || has_top_level_choice(pcre)) return compile("^");
  std::string_view rest = std::string_view(pcre).substr(1);
  std::string literal = take_literal(rest);
  literal.erase(std::ranges::find_if_not(literal, is_ascii), literal.end());
  return compile('^' + regex_escaped(literal), ignore_case);
}

bool Match::require_prefix(const std::string& text) {
  if (prefix.starts_with(text)) return true;
  if (is_exact || !are_compatible(text, known_prefix())) return false;
  prefix = text;
  return true;
}

bool Match::require_path(const std::string& path) {
  if (!takes(path)) return false;
  prefix = path;
  is_exact = true;
  regexes.clear();
  exceptions.clear();
  return true;
}

bool Match::require(const PatternPointer& pattern) {
  if (is_exact) return pattern->matches(prefix);
  if (!are_compatible(pattern->prefix, known_prefix())) return false;
  if (!pattern->literal.empty() && !pattern->ignores_case) return require_path(pattern->literal);
  if (pattern->is_total || std::ranges::count(regexes, pattern) > 0) return true;
  if (pattern->lookahead) {
    (pattern->is_lookahead_negative ? exceptions : regexes).push_back(pattern->lookahead);
  }
  regexes.push_back(pattern);
  return true;
}

bool Match::exclude(const PatternPointer& pattern) {
  if (is_exact) return !pattern->matches(prefix);
  if (!are_compatible(pattern->prefix, known_prefix())) return true;
  if (pattern->lookahead) throw Untranslatable("a lookahead cannot be negated");
  if (std::ranges::count(exceptions, pattern) == 0) exceptions.push_back(pattern);
  return !pattern->is_total;
}

bool Match::require(const Match& other) {
  return (other.is_exact ? require_path(other.prefix) : require_prefix(other.prefix)) &&
         std::ranges::all_of(other.regexes, [&](auto& one) { return require(one); }) &&
         std::ranges::all_of(other.exceptions, [&](auto& one) { return exclude(one); });
}

void Match::require_header(const std::string& name, const std::string& regex) {
  if (headers.try_emplace(name, regex).first->second != regex) {
    throw Untranslatable("a route can have only one test that " + name + " must pass");
  }
}

void Match::exclude_header(const std::string& name, const std::string& regex) {
  const auto [entry, is_new] = header_exceptions.try_emplace(name, regex);
  if (!is_new) entry->second = fmt::format("(?:{})|(?:{})", entry->second, regex);
  const config::Regex checked(entry->second);
}

bool Match::takes(const std::string& path) const {
  const auto matches = [&](const PatternPointer& pattern) { return pattern->matches(path); };
  return (is_exact ? path == prefix : path.starts_with(prefix)) &&
         std::ranges::all_of(regexes, matches) && std::ranges::none_of(exceptions, matches);
}

bool Match::covers(const Match& other) const {
  if (has_headers()) return false;
  if (other.is_exact) return takes(other.prefix);
  const std::string& start = other.known_prefix();
  const auto may_apply = [&](auto& exception) { return are_compatible(exception->prefix, start); };
  return !is_exact && regexes.empty() && start.starts_with(prefix) &&
         std::ranges::none_of(exceptions, may_apply);
}

bool Match::may_overlap(const Match& other) const {
  if (is_exact) return other.takes(prefix);
  if (other.is_exact) return takes(other.prefix);
  return are_compatible(known_prefix(), other.known_prefix());
}

bool Match::may_end_with(const std::string& end) const {
  if (is_exact) return prefix.ends_with(end);
  return std::ranges::all_of(regexes, [&](auto& one) { return one->may_end_in(end, 0); });
}

bool Match::may_gain(const std::string& lead, const std::string& ending) const {
  const auto gains = [&](auto& one) { return one->may_end_in(lead + ending, lead.size() + 1); };
  const auto loses = [&](auto& one) { return one->may_end_in(lead, lead.size() + 1); };
  return is_exact || overlap(prefix, lead + ending) > lead.size() ||
         std::ranges::any_of(regexes, gains) || std::ranges::any_of(exceptions, loses);
}

bool Match::may_lose(const std::string& lead, const std::string& ending) const {
  return is_exact || Match{"", false, exceptions, regexes}.may_gain(lead, ending);
}

Match Match::without_ending(const std::string& lead, const std::string& ending,
                            Patterns& patterns) const {
  const std::string& start = known_prefix();
  Match paths{start.substr(0, start.size() - overlap(start, ending)), is_exact};
  for (const PatternPointer& pattern : regexes) {
    const std::string head = contains(ending, '/') ? "" : up_to_last_slash(pattern->text);
    if (!pattern->may_end_in(lead + ending, lead.size() + 1)) {
      paths.regexes.push_back(pattern);
    } else if (head.size() > 1 && head != '^' + regex_escaped(paths.prefix)) {
      paths.require(patterns.widen(head, pattern->ignores_case));
    }
  }
  return paths;
}

const std::string& Match::known_prefix() const {
  const std::string* longest = &prefix;
  for (const PatternPointer& pattern : regexes) {
    if (pattern->prefix.size() > longest->size()) longest = &pattern->prefix;
  }
  return *longest;
}

}  // namespace baton::nginx
