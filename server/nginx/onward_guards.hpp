#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

// Which guards a request passes when it is sent on to another path. nginx applies those of the last
// location, where $request_uri is still the first path. baton applies those of every path.
namespace baton::nginx {

/// Moves each test of $request_uri to the routes that send requests on to its location.
void apply_uri_guards(Routes& routes, Context& context);

/// Makes each rewrite undo the guards that lie beneath it, which nginx never came to.
void lift_guards_under_rewrites(Routes& routes, Context& context);

}  // namespace baton::nginx
