#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/glob.hpp"

namespace baton::http {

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
  bool takes_origin(std::string_view host, bool is_https) const;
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

/// `path` without a final slash, unless that is all of it.
std::string_view without_final_slash(std::string_view path);

/// The name of the placeholder that `text` starts with, as in ":name". Empty if there is none.
std::string_view placeholder_at(std::string_view text);

}  // namespace baton::http
