#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// nginx picks a location again for an index, a fallback or an error page, and never for an entry
/// of `try_files`. baton takes only the guards and the root of the new path. This returns the
/// routes without each such step, wherever it could lead baton to a file that nginx withheld.
Routes without_unsafe_steps(Routes routes, Context& context);

}  // namespace baton::nginx
