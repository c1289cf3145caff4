#pragma once

#include <forward_list>
#include <optional>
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
  struct Entry {
    Guard guard;
    std::size_t line = 0;  // In _redirects, for a guard that an earlier rule takes precedence over.
  };

  void add(std::string_view pattern, const Entry& entry);
  /// `pairs` is the value of Basic-Auth, as in "ann:secret bob:other".
  void add_password(std::string_view pattern, std::string_view pairs);
  void seal() { patterns_.seal(); }

  std::size_t memory_size() const {
    return patterns_.memory_size() + entries_.capacity() * sizeof(Entry) + users_size_;
  }
  bool empty() const { return entries_.empty() && !closed_prefix_; }
  std::vector<Entry> match(std::string_view path, const Origin& origin, bool ignore_case) const;

 private:
  RulePatterns patterns_;
  std::vector<Entry> entries_;
  std::forward_list<config::Users> users_;
  std::size_t users_size_ = 0;
  std::optional<std::string> closed_prefix_;  // In lower case.
};

}  // namespace baton::http
