#include "server/nginx/match.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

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
  for (std::size_t at = 0; at < regex.size(); at = next_token(regex, at)) {
    if (regex[at] == '|') return true;
    if (regex[at] == '(' && (at = group_end(regex, at)) == npos) return true;
  }
  return false;
}

std::size_t find_lookaround(std::string_view regex) {
  for (std::size_t at = 0; at < regex.size(); at = next_token(regex, at)) {
    for (const std::string_view start : {"(?!", "(?=", "(?<!", "(?<="}) {
      if (regex.substr(at).starts_with(start)) return at;
    }
  }
  return npos;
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

/// The spellings that PCRE has and RE2 writes otherwise.
std::string respelled(std::string_view pcre) {
  std::string text;
  for (std::size_t at = 0; at < pcre.size(); at = next_token(pcre, at)) {
    const std::string_view token = pcre.substr(at, next_token(pcre, at) - at);
    const bool opens_name = token == "?" && text.ends_with('(') && !text.ends_with("\\(") &&
                            pcre.substr(at).starts_with("?<");
    text += token == "\\Z" ? "$" : opens_name ? "?P" : token;
  }
  return text;
}

/// The characters that stand for themselves before a final $.
std::string literal_ending(std::string_view regex) {
  // A flag or a quotation can change what the characters after it mean.
  if (has_top_level_choice(regex) || regex.find("\\Q") != npos || regex.find("(?m") != npos)
    return "";
  std::string ending;
  for (std::size_t at = 0; at < regex.size(); at = next_token(regex, at)) {
    std::string_view rest = regex.substr(at);
    if (rest == "$") return lower_case(ending);
    // Escapes such as \x41 and \pL go on past their first letter.
    if (rest.size() > 1 && rest[0] == '\\' && contains("xpP01234567", rest[1])) return "";
    rest = rest.substr(0, next_token(regex, at) - at);
    const std::string literal = take_literal(rest);
    if (literal.empty()) ending.clear();
    ending += literal;
  }
  return "";
}

/// The end of a regex if that is like `\.(css|js)$`, so that it needs a certain extension. Or
/// empty.
std::string_view extension_test(std::string_view regex) {
  std::size_t dot = npos;
  if (!regex.ends_with('$') || has_top_level_choice(regex) || regex.find("(?i") != npos) return {};
  for (std::size_t at = 0; at < regex.size(); at = next_token(regex, at)) {
    if (regex[at] == '(') at = group_end(regex, at);
    if (regex.substr(at).starts_with("\\.")) dot = at;
  }
  if (dot == npos || regex[dot + 2] == '?' || regex.find("\\Q") != npos) return {};
  const std::string_view names = regex.substr(dot + 2, regex.size() - dot - 3);
  const auto is_plain = [](char c) { return is_alphanumeric(c) || contains("|()?:", c); };
  return std::all_of(names.begin(), names.end(), is_plain) ? regex.substr(dot) : "";
}

Pattern make_pattern(const std::string& text, bool ignore_case) {
  constexpr auto totals = std::to_array<std::string_view>(
      {"", "/", ".", ".*", ".+", "(.*)", "(.+)", "/.*", "/(.*)", "(/.*)"});
  Pattern pattern{text, ignore_case, config::Regex(text, ignore_case)};
  pattern.suffix = literal_ending(text);
  if (const std::string_view test = extension_test(text); !test.empty())
    pattern.extensions.emplace(test, ignore_case);
  std::string_view rest = text;
  const bool is_anchored = rest.starts_with('^');
  rest.remove_prefix(is_anchored ? 1 : 0);
  const bool ends_open = rest.ends_with("*$") || rest.ends_with("+$") || rest.ends_with(")$");
  pattern.is_total = std::count(totals.begin(), totals.end(),
                                rest.substr(0, rest.size() - (ends_open ? 1 : 0))) > 0;
  if (!is_anchored || has_top_level_choice(text)) return pattern;
  pattern.prefix = take_literal(rest);
  if (rest == "$") pattern.literal = pattern.prefix;
  if (ignore_case) {
    std::string& prefix = pattern.prefix;
    prefix.erase(std::find_if(prefix.begin(), prefix.end(),
                              [](char c) { return is_alphanumeric(c) || !is_ascii(c); }),
                 prefix.end());
  }
  return pattern;
}

/// Matches just where `literal` does not come next.
std::string anything_but(std::string_view literal) {
  std::string regex;
  for (const char& c : literal) {
    if (!is_ascii(c)) throw Untranslatable("RE2 has no lookaround");
    regex += fmt::format("(?:$|[^{}]", regex_escaped({&c, 1}));
    if (&c != &literal.back()) regex += '|' + regex_escaped({&c, 1});
  }
  return regex + std::string(literal.size(), ')');
}

/// A lookahead at a fixed place in the path is the same as a second expression.
Pattern translate_lookahead(std::string_view text, std::size_t at, bool ignore_case) {
  const std::size_t end = group_end(text, at);
  const Untranslatable failure("RE2 has no lookaround, and this one cannot be written without");
  if (end == npos || text[at + 2] == '<' || has_top_level_choice(text))
    throw Untranslatable(failure);
  const std::string before(text.substr(0, at));
  const std::string inner(text.substr(at + 3, end - at - 3));
  const std::string after(text.substr(end + 1));
  const bool is_negative = text[at + 2] == '!';
  std::string_view rest = std::string_view(before).substr(before.starts_with('^') ? 1 : 0);
  take_literal(rest);
  if (!rest.empty() || after.find_first_of("*+?{") == 0) throw Untranslatable(failure);
  // Other paths that this would take for dotfiles are hidden by baton anyway.
  const bool is_for_dotfiles = before == "/\\." && inner.starts_with("well-known") && is_negative;
  if (!before.starts_with('^') && !is_for_dotfiles) {
    rest = inner;
    const std::string literal = take_literal(rest);
    if (!is_negative || !rest.empty() || literal.empty() || !(after.empty() || after == ".*")) {
      throw Untranslatable(failure);
    }
    return make_pattern(before + anything_but(literal), ignore_case);
  }
  auto second = std::make_shared<Pattern>(
      make_pattern(fmt::format("{}{}{}", is_for_dotfiles ? "^" : "", before,
                               has_top_level_choice(inner) ? "(?:" + inner + ')' : inner),
                   ignore_case));
  // Later groups keep their numbers.
  std::string groups;
  for (int number = 1; contains(after, '(') && second->regex.has_group(std::to_string(number));
       ++number)
    groups += "()";
  Pattern pattern = make_pattern(before + groups + after, ignore_case);
  pattern.is_total = false;
  pattern.literal.clear();
  pattern.lookahead = std::move(second);
  pattern.is_lookahead_negative = is_negative;
  return pattern;
}

bool are_compatible(std::string_view one, std::string_view other) {
  return one.starts_with(other) || other.starts_with(one);
}

}  // namespace

std::size_t group_end(std::string_view regex, std::size_t open) {
  std::size_t depth = 0;
  for (std::size_t at = open; at < regex.size(); at = next_token(regex, at)) {
    if (regex[at] == '(') ++depth;
    if (regex[at] == ')' && --depth == 0) return at;
  }
  return npos;
}

std::pair<std::string_view, std::string_view> split_at_last_slash(std::string_view regex) {
  std::size_t cut = 0;
  if (has_top_level_choice(regex)) return {{}, regex};
  for (std::size_t at = 0; at < regex.size(); at = next_token(regex, at)) {
    if (regex[at] == '(') at = group_end(regex, at);
    if (regex[at] == '/' && regex.substr(at + 1).find_first_of("*+?{") != 0) cut = at + 1;
  }
  return {regex.substr(0, cut), regex.substr(cut)};
}

std::string regex_escaped(std::string_view literal) {
  std::string regex;
  for (const char c : literal) regex.append(contains(metacharacters, c) ? "\\" : "") += c;
  return regex;
}

bool Pattern::matches(std::string_view path) const {
  return regex.matches(path) && (!lookahead || lookahead->matches(path) != is_lookahead_negative);
}

PatternPointer Patterns::compile(const std::string& pcre, bool ignore_case) {
  PatternPointer& pattern = compiled_[{pcre, ignore_case}];
  if (pattern) return pattern;
  const std::string text = respelled(pcre);
  const std::size_t at = find_lookaround(pcre) == npos ? npos : find_lookaround(text);
  return pattern =
             std::make_shared<Pattern>(at == npos ? make_pattern(text, ignore_case)
                                                  : translate_lookahead(text, at, ignore_case));
}

PatternPointer Patterns::widen(const std::string& pcre, bool ignore_case) {
  std::string text = pcre;
  for (std::size_t at = 0; (at = find_lookaround(text)) != npos && group_end(text, at) != npos;) {
    text.replace(at, group_end(text, at) + 1 - at, "(?:)");
  }
  try {
    return compile(text, ignore_case);
  } catch (const Untranslatable&) {
    if (!text.starts_with('^') || has_top_level_choice(text)) return compile("^");
    std::string_view rest = std::string_view(text).substr(1);
    std::string literal = take_literal(rest);
    literal.erase(std::find_if_not(literal.begin(), literal.end(), is_ascii), literal.end());
    return compile('^' + regex_escaped(literal), ignore_case);
  }
}

bool Match::require_prefix(const std::string& text) {
  if (prefix.starts_with(text)) return true;
  if (is_exact || !text.starts_with(prefix) || !are_compatible(text, known_prefix())) return false;
  prefix = text;
  return true;
}

bool Match::require_path(const std::string& path) {
  if (!may_match({.prefix = path, .is_constant = true})) return false;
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
  if (!pattern->is_total && std::count(regexes.begin(), regexes.end(), pattern) == 0)
    regexes.push_back(pattern);
  return true;
}

bool Match::exclude(const PatternPointer& pattern) {
  if (is_exact) return !pattern->matches(prefix);
  if (!are_compatible(pattern->prefix, known_prefix())) return true;
  if (pattern->lookahead) throw Untranslatable("a lookahead cannot be negated");
  exceptions.push_back(pattern);
  return !pattern->is_total;
}

bool Match::require(const Match& other) {
  return (other.is_exact ? require_path(other.prefix) : require_prefix(other.prefix)) &&
         std::all_of(other.regexes.begin(), other.regexes.end(),
                     [&](auto& one) { return require(one); }) &&
         std::all_of(other.exceptions.begin(), other.exceptions.end(),
                     [&](auto& one) { return exclude(one); });
}

void Match::require_header(const std::string& name, const std::string& regex) {
  if (headers.try_emplace(name, regex).first->second != regex) {
    throw Untranslatable("a route can have only one test that " + name + " must pass");
  }
}

void Match::exclude_header(const std::string& name, const std::string& regex) {
  const auto [entry, is_new] = header_exceptions.try_emplace(name, regex);
  if (is_new) return;
  const std::string both = fmt::format("(?:{})|(?:{})", entry->second, regex);
  const config::Regex checked(both);
  entry->second = both;
}

bool Match::covers(const Shape& shape) const {
  if (has_headers()) return false;
  if (shape.is_constant) return may_match(shape);
  return !is_exact && regexes.empty() && exceptions.empty() && shape.prefix.starts_with(prefix);
}

bool Match::may_match(const Shape& shape) const {
  if (shape.is_constant) {
    const auto matches = [&](const PatternPointer& pattern) {
      return pattern->matches(shape.prefix);
    };
    return (is_exact ? shape.prefix == prefix : shape.prefix.starts_with(prefix)) &&
           std::all_of(regexes.begin(), regexes.end(), matches) &&
           std::none_of(exceptions.begin(), exceptions.end(), matches);
  }
  if (is_exact) return prefix.starts_with(shape.prefix) && prefix.ends_with(shape.suffix);
  const bool shows_extension = shape.suffix.find_first_of("./") != npos;
  const std::string ending = lower_case(shape.suffix);
  return are_compatible(known_prefix(), shape.prefix) &&
         std::none_of(regexes.begin(), regexes.end(), [&](const PatternPointer& pattern) {
           if (!ending.ends_with(pattern->suffix) && !pattern->suffix.ends_with(ending))
             return true;
           return shows_extension && pattern->extensions &&
                  !pattern->extensions->matches(shape.suffix);
         });
}

std::string Match::known_prefix() const {
  std::string longest = prefix;
  for (const PatternPointer& pattern : regexes) {
    if (pattern->prefix.size() > longest.size()) longest = pattern->prefix;
  }
  return longest;
}

bool Match::may_match_folder() const {
  return may_match({.prefix = "/", .suffix = "/"});
}

}  // namespace baton::nginx
