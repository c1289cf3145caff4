#include "server/nginx/candidates.hpp"

#include <algorithm>

namespace baton::nginx {

const std::vector<const Route*>& Candidates::of(const Shape& shape) {
  const auto [entry, is_new] = known_.try_emplace({shape.prefix, shape.suffix, shape.is_constant});
  for (auto route = routes_.begin(); is_new && route != routes_.end(); ++route) {
    if (!route->match.may_match(shape)) continue;
    entry->second.push_back(&*route);
    const bool is_final =
        route->kind != Route::Kind::rewrite && !answers_only_direct_requests(*route);
    if (is_final && route->match.covers(shape)) break;
  }
  context_.spend(entry->second.size() + (is_new ? routes_.size() / 8 : 0));
  return entry->second;
}

std::vector<Shape> Candidates::shapes_after(const Lookup& first) {
  std::vector<Shape> shapes{first.shape};
  for (std::size_t next = 0; next < shapes.size(); ++next) {
    for (const Route* route : of(shapes[next])) {
      for (const Lookup& lookup : route->lookups) {
        context_.spend(shapes.size());
        if (lookup.kind != Lookup::Kind::rewrite && lookup.kind != Lookup::Kind::fallback) continue;
        if (std::count(shapes.begin(), shapes.end(), lookup.shape) == 0)
          shapes.push_back(lookup.shape);
      }
    }
  }
  return shapes;
}

std::vector<Shape> Candidates::ways_back_to(const Route& rewrite) {
  std::vector<Shape> shapes = shapes_after(rewrite.lookups.front());
  std::erase_if(shapes, [&](const Shape& shape) { return !may_meet(rewrite, shape); });
  return shapes;
}

bool Candidates::may_meet(const Route& route, const Shape& shape) {
  const std::vector<const Route*>& routes = of(shape);
  return std::count(routes.begin(), routes.end(), &route) > 0;
}

bool answers_only_direct_requests(const Route& route) {
  return route.kind == Route::Kind::answer && route.match.is_by_request_uri;
}

}  // namespace baton::nginx
