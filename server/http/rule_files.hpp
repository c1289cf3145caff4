#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "config/config.hpp"
#include "server/http/glob_set.hpp"
#include "server/http/rule_pattern.hpp"
#include "server/http/target.hpp"

// The files _redirects and _headers, as Netlify and Cloudflare Pages define them.
namespace baton::http {

constexpr std::string_view redirects_path = "/_redirects";
constexpr std::string_view headers_path = "/_headers";

/// `path` is below a root.
bool is_rule_file(std::string_view path);

/// What rules are matched against.
struct RuleQuery {
  const Target& target;
  std::string_view host;  // Without a port.
  bool is_https = false;
};

/// A line that was skipped.
struct RuleFault {
  std::size_t line = 0;
  std::string message;
};

/// The patterns of one file's rules. A rule's number is the order in which it was added.
class RuleIndex {
 public:
  /// Throws std::invalid_argument if there are too many.
  void add(RulePattern pattern);
  /// The rules that match, in order. The result lasts until the next call.
  const GlobSet::Ids& match(const RuleQuery& query);
  const RulePattern& pattern(std::uint32_t rule) const { return patterns_[rule]; }

 private:
  std::vector<RulePattern> patterns_;
  std::size_t wildcard_count_ = 0;
  std::unordered_map<std::string, GlobSet::Ids, StringHash, std::equal_to<>> by_exact_path_;
  GlobSet globs_;
  GlobSet::Scratch scratch_;
  GlobSet::Ids ids_;
};

class RedirectsFile {
 public:
  struct Match {
    std::size_t line = 0;
    int status = 0;
    bool is_forced = false;   // Whether it applies even where there is a file.
    std::string destination;  // A Location for a redirect, and otherwise a path, still encoded.
  };

  RedirectsFile() = default;
  RedirectsFile(std::string_view text, std::vector<RuleFault>& faults);

  /// The first rule that matches.
  std::optional<Match> match(const RuleQuery& query);

 private:
  using Parameters = std::map<std::string_view, std::string>;

  struct Rule {
    Match outcome;  // Its destination still has the placeholders.
    std::vector<std::pair<std::string, std::string>> parameters;  // A value may be a placeholder.
  };

  void add_line(std::string_view line, std::size_t number);
  std::string destination_of(std::uint32_t number, const Target& target,
                             const Parameters& given) const;

  RuleIndex index_;
  std::vector<Rule> rules_;
};

class HeadersFile {
 public:
  HeadersFile() = default;
  HeadersFile(std::string_view text, std::vector<RuleFault>& faults);

  /// Appends a line "Name:value" for each field of each rule that matches. An empty value takes
  /// the field away.
  void match(const RuleQuery& query, std::string& lines);

 private:
  RuleIndex index_;
  std::vector<std::vector<config::Header>> rules_;
};

}  // namespace baton::http
