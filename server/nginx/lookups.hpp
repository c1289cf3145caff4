#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// nginx and baton go from one path to another by different rules: to an error page, a
/// fallback or a rewritten path. This looks at the routes that such paths meet, and reports where
/// the answers could differ. Where baton would send a file that nginx did not, it takes the step
/// out.
void check_lookups(Routes& routes, Context& context);

}  // namespace baton::nginx
