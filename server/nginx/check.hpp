#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// nginx picks a location again for an index, a fallback or an error page, and baton does not. So
/// this asks both for sample paths, with each file that they look for on the disk in turn. Where
/// baton sends a file that nginx withholds, it takes that step out. It reports any other
/// difference. Returns the routes to write.
Routes checked(const Routes& routes, Context& context);

}  // namespace baton::nginx
