#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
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
  std::string suffix;                  // What every path that matches ends with, in lower case.
  std::optional<config::Regex> extensions;  // Matches the extension of every such path.

  bool matches(std::string_view path) const;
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
/// Cuts a regex after the last slash that every match must have. The first part is empty if there
/// is no such slash.
std::pair<std::string_view, std::string_view> split_at_last_slash(std::string_view regex);
/// The index of the ")" for the "(" at `open`, or npos.
std::size_t group_end(std::string_view regex, std::size_t open);

/// What is known of a path that a request is sent on to.
struct Shape {
  std::string prefix;
  std::string suffix;
  bool is_constant = false;     // Then `prefix` is all of it.
  bool adds_extension = false;  // Whether it is the request's own path, and then a dot and more.

  bool operator==(const Shape&) const = default;
};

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
  /// Whether it takes every request for every path of that shape.
  bool covers(const Shape& shape) const;
  /// False only if it takes no path of that shape.
  bool may_match(const Shape& shape) const;
  /// The longest text that all its paths are known to start with.
  std::string known_prefix() const;
  bool may_match_folder() const;
  bool operator==(const Match&) const = default;
};

}  // namespace baton::nginx
