#pragma once

#include <forward_list>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/guard.hpp"
#include "server/http/rule_pattern.hpp"

namespace baton::http {

/// The guards that a root's rule files put on paths. Adding one never fails: a pattern that cannot
/// be understood closes every path that starts as it does.
class RuleGuards {
 public:
  /// Returns whether any path is now guarded or closed.
  bool add(std::string_view pattern, const Guard& guard, bool may_close_site = true);
  /// `pairs` is the value of Basic-Auth, as in "ann:secret bob:other".
  void add_password(std::string_view pattern, std::string_view pairs);
  /// To be called between the last add() and the first match().
  void seal();

  std::size_t memory_size() const {
    return patterns_.memory_size() + guards_.capacity() * sizeof(Guard) + size_of_rest_;
  }
  bool empty() const { return guards_.empty() && closed_prefixes_.empty(); }
  Guards match(std::string_view path, const Origin& origin, bool ignore_case) const;

 private:
  RulePatterns patterns_;
  Guards guards_;  // One for each pattern.
  std::forward_list<config::Users> users_;
  std::vector<std::string> closed_prefixes_;  // In lower case, and sorted. None starts another.
  std::size_t size_of_rest_ = 0;
};

}  // namespace baton::http
