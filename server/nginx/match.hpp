#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/regex.hpp"

// Sets of requests, in the forms that a route can match.
namespace baton::nginx {

struct Pattern;
using PatternPointer = std::shared_ptr<const Pattern>;

/// One of nginx's regular expressions, in RE2's syntax.
struct Pattern {
  std::string text;
  bool ignores_case = false;
  config::Regex regex;
  std::string prefix;                  // What every path that matches starts with.
  std::string literal;                 // The one path that matches, but for case; or empty.
  bool is_total = false;               // Whether it is known to match every path.
  PatternPointer lookahead;            // RE2 has none, so this must match the path as well,
  bool is_lookahead_negative = false;  // or must not.

  mutable std::optional<config::Regex> end_regex;  // Made when `may_end_in` first needs it.

  bool matches(std::string_view path) const;
  /// False only if no match ends in `end`, whatever comes before that, after its first `least`
  /// characters. A final $ counts as one more character.
  bool may_end_in(std::string_view end, std::size_t least) const;
  /// With its case as a flag in the text.
  std::string standalone() const { return (ignores_case ? "(?i)" : "") + text; }
};

/// Compiles each expression once.
class Patterns {
 public:
  /// Throws Untranslatable.
  PatternPointer compile(const std::string& pcre, bool ignore_case = false);
  /// For an expression that does not compile: one that matches all that it could.
  PatternPointer widen(const std::string& pcre, bool ignore_case);

 private:
  std::map<std::pair<std::string, bool>, PatternPointer> compiled_;
};

std::string regex_escaped(std::string_view literal);
/// The escape, character class, whole group or single character at the start of `regex`.
std::string_view first_atom(std::string_view regex);

struct Match {
  std::string prefix = "/";
  bool is_exact = false;  // Then `prefix` is the whole path, and there are no patterns.
  std::vector<PatternPointer> regexes;
  std::vector<PatternPointer> exceptions;
  std::map<std::string, std::string> headers;  // Regular expressions, by name.
  std::map<std::string, std::string> header_exceptions;
  /// A test of $request_uri does not see the paths that nginx goes on to by itself.
  bool is_by_request_uri = false;

  // Each narrows the set, and returns false if that is known to leave nothing.
  bool require_prefix(const std::string& text);
  bool require_path(const std::string& path);
  bool require(const PatternPointer& pattern);
  bool exclude(const PatternPointer& pattern);
  bool require(const Match& other);
  void require_header(const std::string& name, const std::string& regex);
  void exclude_header(const std::string& name, const std::string& regex);

  bool has_headers() const { return !headers.empty() || !header_exceptions.empty(); }
  /// Whether it takes the path, with the right headers.
  bool takes(const std::string& path) const;
  /// Whether it is known to take every request for the paths of `other`.
  bool covers(const Match& other) const;
  /// False only if no path is in both.
  bool may_overlap(const Match& other) const;
  /// False only if none of its paths ends so.
  bool may_end_with(const std::string& end) const;
  /// For paths that end with `lead`: false only if adding `ending` takes none into the set,
  bool may_gain(const std::string& lead, const std::string& ending) const;
  /// or none out of it.
  bool may_lose(const std::string& lead, const std::string& ending) const;
  /// At least the paths that are in the set once `ending` is added.
  Match without_ending(const std::string& lead, const std::string& ending,
                       Patterns& patterns) const;
  /// The longest text that all its paths are known to start with.
  const std::string& known_prefix() const;
  bool operator==(const Match&) const = default;
};

}  // namespace baton::nginx
