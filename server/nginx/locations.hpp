#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/nginx/context.hpp"
#include "server/nginx/scope.hpp"

namespace baton::nginx {

struct Location {
  const Directive* block;
  Scope scope;
  Match match;
  std::vector<PatternPointer> patterns;  // Its own regex and those round it, for their groups.
  /// What makes it refuse before any of its directives: a regex that was stopped, so that `match`
  /// takes more than nginx's did, or a `limit_except`.
  const Directive* obstacle = nullptr;
};

struct Locations {
  /// The first that matches a path is the one that nginx picks.
  std::vector<Location> in_order;
  std::map<std::string, Location> named;
};

Locations read_locations(const Directive& server, const Scope& scope, Context& context);

/// The two parts of a location's head, which may be written with no space between them.
struct LocationHead {
  std::string modifier;  // "=", "^~", "~", "~*", "@" or none.
  std::string text;

  explicit LocationHead(const Directive& block);
  bool is_regex() const { return modifier.starts_with('~'); }
};

}  // namespace baton::nginx
