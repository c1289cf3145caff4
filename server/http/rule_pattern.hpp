#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/glob_set.hpp"

namespace baton::http {

/// Where a request was sent.
struct Origin {
  std::string host;  // In lower case, with no port and no final dot.
  bool is_https = false;
};

/// What a rule in _redirects or _headers applies to: a path or a URL, with `:name` for a segment
/// and at most one `*`, the splat, for any text. A final slash makes no difference.
class RulePattern {
 public:
  /// Throws std::invalid_argument.
  explicit RulePattern(std::string_view text);

  /// Without wildcards, the one path that it matches, less its final slash. Otherwise empty.
  const std::string& exact_path() const { return exact_path_; }
  /// With wildcards, a path matches if one of these matches it without its final slash.
  const std::vector<config::Glob>& globs() const { return globs_; }
  bool takes_origin(const Origin& origin) const;
  /// What `:name` stands for in a path that matches. Nothing if the pattern has no such name.
  std::optional<std::string_view> capture(std::string_view path, std::string_view name) const;

 private:
  struct Splat {
    std::size_t segments_before = 0;
    std::size_t segments_after = 0;
    // Of the text around it in its own segment.
    std::size_t prefix_size = 0;
    std::size_t suffix_size = 0;
  };

  std::string_view take_origin(std::string_view text);
  std::string to_glob(std::string_view text);
  void add_splat(std::string_view before, std::string_view after);

  std::string host_;  // Empty for any.
  bool is_plain_only_ = false;
  std::string exact_path_;
  std::vector<config::Glob> globs_;
  std::vector<std::string> names_;  // The globs call them p0, p1 and so on.
  std::optional<Splat> splat_;
};

/// The patterns of one file's rules. A rule's number is the order in which it was added.
class RuleIndex {
 public:
  /// Throws std::invalid_argument if there are too many.
  void add(RulePattern pattern);
  /// The rules that match, in order. The result lasts until this thread's next call, on any index.
  const GlobSet::Ids& match(std::string_view path, const Origin& origin) const;
  const RulePattern& pattern(std::uint32_t rule) const { return patterns_[rule]; }

 private:
  std::vector<RulePattern> patterns_;
  std::size_t wildcard_count_ = 0;
  std::unordered_map<std::string, GlobSet::Ids, StringHash, std::equal_to<>> by_exact_path_;
  GlobSet globs_;
};

/// `path` without a final slash, unless that is all of it.
std::string_view without_final_slash(std::string_view path);

/// The name of the placeholder that `text` starts with, as in ":name". Empty if there is none.
std::string_view placeholder_at(std::string_view text);

}  // namespace baton::http
