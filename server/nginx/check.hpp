#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// Puts sample requests to the routes as nginx would follow them, and to baton's own responder on
/// the config that is written for them. Reports where the replies differ.
void report_differences(Routes routes, Context& context);

}  // namespace baton::nginx
