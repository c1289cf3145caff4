#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// When a request is sent on to another path, nginx applies the guards of the last location, where
/// $request_uri is still the first path. baton applies those of every path, and waives some for an
/// error page. This returns the routes with which baton guards at least what nginx does.
Routes with_onward_guards(const Routes& routes, Context& context);

}  // namespace baton::nginx
