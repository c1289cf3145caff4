#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// nginx picks a location again for a folder's index. baton sends the file from the folder, and
/// takes only guards and headers from the routes for its name. Where that could be a file that
/// nginx did not send, this gives the folder a route of its own.
void check_indexes(Routes& routes, Context& context);

}  // namespace baton::nginx
