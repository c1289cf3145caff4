#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// Finds the routes that a request may come to when it is sent on to another path.
class Candidates {
 public:
  /// No route may be added or removed while this is in use.
  Candidates(const Routes& routes, Context& context) : routes_(routes), context_(context) {}

  /// The routes that a path of this shape could meet, in order.
  const std::vector<const Route*>& of(const Shape& shape);
  /// The shapes of the path that `first` leads to, and of all that rewrites and fallbacks lead to
  /// from there.
  std::vector<Shape> shapes_after(const Lookup& first);
  /// Those of them on which a request may come back to the route that rewrote it.
  std::vector<Shape> ways_back_to(const Route& rewrite);
  bool may_meet(const Route& route, const Shape& shape);

 private:
  const Routes& routes_;
  Context& context_;
  std::map<std::tuple<std::string, std::string, bool>, std::vector<const Route*>> known_;
};

/// Whether it redirects only clients that ask for its path, as for `if ($request_uri ~ ...)`.
/// Neither server gives such a route a say over a file that is sent under another name.
bool answers_only_direct_requests(const Route& route);

}  // namespace baton::nginx
