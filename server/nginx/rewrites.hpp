#pragma once

#include "server/nginx/locations.hpp"
#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

namespace baton::nginx {

/// Follows every way that a request can take through a server: its own `set`, `if`, `rewrite` and
/// `return`, then the choice of a location, then those of the location. Each way ends in a route.
Routes routes_of(const Directive& server, const Locations& locations, State state);

}  // namespace baton::nginx
