#include "server/nginx/route_index.hpp"

#include <algorithm>

namespace baton::nginx {

RouteIndex::RouteIndex(const Routes& routes) {
  for (const Route& route : routes) add(route);
}

std::vector<const Route*> RouteIndex::overlapping(const Match& paths) const {
  std::vector<const Route*> found;
  any_overlapping(paths, [&](const Route& route) {
    found.push_back(&route);
    return false;
  });
  std::ranges::sort(found);
  return found;
}

bool RouteIndex::has_overlap(const Match& paths) const {
  return any_overlapping(paths, [](const Route&) { return true; });
}

/// Two sets of paths can overlap only if the prefix of one starts with that of the other.
bool RouteIndex::any_overlapping(const Match& paths,
                                 const std::function<bool(const Route&)>& fits) const {
  const std::string_view prefix = paths.known_prefix();
  for (std::size_t size = 0; size <= prefix.size(); ++size) {
    const std::string_view start = prefix.substr(0, size);
    const bool may_be_longer = size == prefix.size() && !paths.is_exact;
    for (auto entry = by_prefix_.lower_bound(start); entry != by_prefix_.end(); ++entry) {
      const auto& [key, route] = *entry;
      if (may_be_longer ? !key.starts_with(start) : key != start) break;
      if (route->match.may_overlap(paths) && fits(*route)) return true;
    }
  }
  return false;
}

}  // namespace baton::nginx
