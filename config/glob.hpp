#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton::config {

/// A pattern for normalised paths. `*` matches within one segment, and a segment `**` matches any
/// number of segments, or none. `{name}` is a `*` that takes at least one character, and captures
/// it.
class Glob {
 public:
  struct Segment {
    /// The literal text around each `*`: "a*b" is {"a", "b"}. Empty for `**`.
    std::vector<std::string> literals;
    std::vector<std::string> names;  // One for each wildcard. That of a `*` is empty.

    bool is_any_depth() const { return literals.empty(); }
    /// Also sets `captured` to what the wildcard called `wanted` took.
    bool matches(std::string_view name, std::string_view wanted = {},
                 std::string_view* captured = nullptr) const;
    bool operator==(const Segment&) const = default;
  };

  /// Throws std::invalid_argument, saying what would be right.
  explicit Glob(std::string_view text, bool ignore_case = false);

  const std::vector<Segment>& segments() const { return segments_; }
  /// Then its literals are in lower case, and so must the paths be that its segments are given.
  bool ignores_case() const { return ignores_case_; }
  Glob in_any_case() const;
  bool has_any_depth() const;
  bool has_name(std::string_view name) const;
  /// How many segments come before the first `**`; without one, before the last segment.
  std::size_t base_depth() const;
  /// What `**` matched in a path that this glob matches.
  std::string_view rest_of(std::string_view path) const;
  /// What `{name}` matched in such a path.
  std::string_view capture(std::string_view path, std::string_view name) const;

 private:
  void check_names() const;

  bool ignores_case_;
  std::vector<Segment> segments_;
};

/// `path` without its first `depth` segments: empty, or starting with a slash.
std::string_view below_depth(std::string_view path, std::size_t depth);

}  // namespace baton::config
