#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace baton::config {

/// A regular expression in RE2's syntax, so matching takes linear time. It matches bytes, and `.`
/// matches any: a guard must also hold for a path with a line break, or one that is not UTF-8.
class Regex {
 public:
  /// Throws std::invalid_argument.
  explicit Regex(std::string_view text, bool ignore_case = false);

  /// Whether it matches anywhere in `text`.
  bool matches(std::string_view text) const;
  /// The same expression, as if it had been made with `ignore_case`. It lasts as long as this.
  const Regex& in_any_case() const;
  /// A group goes by its number or its name.
  bool has_group(std::string_view name) const { return number_of(name).has_value(); }
  std::string_view capture(std::string_view text, std::string_view name) const;

 private:
  friend class RegexSet;

  std::optional<std::size_t> number_of(std::string_view name) const;

  struct Compiled;
  std::shared_ptr<Compiled> compiled_;
};

/// Matches text against many regular expressions in one pass. Any thread may use it.
class RegexSet {
 public:
  struct Member {
    const Regex* regex;
    std::uint32_t id;
  };

  RegexSet() = default;
  /// The members' expressions must outlive this.
  explicit RegexSet(std::vector<Member> members);

  bool empty() const { return members_.empty(); }
  /// Appends the ids of those that match, in no order.
  void match(std::string_view text, std::vector<std::uint32_t>& ids) const;

 private:
  struct Automaton;

  std::vector<Member> members_;
  std::shared_ptr<const Automaton> automaton_;  // Null if they are too large for one.
};

}  // namespace baton::config
