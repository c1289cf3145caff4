#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "server/nginx/route.hpp"

namespace baton::nginx {

/// Finds routes by the text that their paths start with. A server may have thousands, and each
/// leads to other paths, so a search through all of them would take quadratic time.
class RouteIndex {
 public:
  RouteIndex() = default;
  explicit RouteIndex(const Routes& routes);

  /// `route` must outlive this, and keep its match.
  void add(const Route& route) { by_prefix_.emplace(route.match.known_prefix(), &route); }

  /// The routes that may take one of these paths, in their order. All must be of one list.
  std::vector<const Route*> overlapping(const Match& paths) const;
  bool has_overlap(const Match& paths) const;

 private:
  bool any_overlapping(const Match& paths, const std::function<bool(const Route&)>& fits) const;

  std::multimap<std::string, const Route*, std::less<>> by_prefix_;
};

}  // namespace baton::nginx
