#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "config/config.hpp"

namespace baton::http {

/// One thing that stands between a client and a path.
struct Guard {
  /// In the order in which they are checked. A rate comes before a password, to limit guessing.
  enum class Kind : std::uint8_t {
    deny,
    allow,
    rate,
    password,
    answer,    // An error status, or a redirect that only some clients get.
    internal,  // Only a request that was led to the path passes.
    closed,    // By a line of a rule file that might be a guard, and that baton cannot follow.
    backend,   // Only a backend answers for the path, so a file there may be a script's source.
  };

  Kind kind{};
  const config::Route* route = nullptr;  // Null for a guard from a rule file.
  const config::Users* users = nullptr;  // For a password from a rule file.
  std::size_t line = 0;                  // For one from _redirects.

  /// For a proxy line in _redirects, which a `proxy` in the config replaces.
  bool is_only_for_files = false;

  bool is_about_client() const { return kind <= Kind::password; }
  bool operator==(const Guard&) const = default;
};

using Guards = std::vector<Guard>;

inline bool has_guard(const Guards& guards, const Guard& guard) {
  return std::find(guards.begin(), guards.end(), guard) != guards.end();
}

}  // namespace baton::http
