#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton::config {

/// A pattern for normalised paths. `*` matches within one segment, and a segment `**` matches any
/// number of segments, or none.
class Glob {
 public:
  struct Segment {
    /// The literal text around each `*`: "a*b" is {"a", "b"}. Empty for `**`.
    std::vector<std::string> literals;

    bool is_any_depth() const { return literals.empty(); }
    bool matches(std::string_view name) const;
    bool operator==(const Segment&) const = default;
  };

  /// Throws std::invalid_argument, saying what would be right.
  explicit Glob(std::string_view text);

  const std::vector<Segment>& segments() const { return segments_; }
  bool has_any_depth() const;
  /// How many segments come before the first `**`; without one, before the last segment.
  std::size_t base_depth() const;
  /// What `**` matched in a path that this glob matches.
  std::string_view rest_of(std::string_view path) const;

 private:
  std::vector<Segment> segments_;
};

/// `path` without its first `depth` segments: empty, or starting with a slash.
std::string_view below_depth(std::string_view path, std::size_t depth);

}  // namespace baton::config
