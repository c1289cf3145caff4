#pragma once

#include <string>

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// A site's own per-path keys, and its routes.
Node write_site(const Routes& routes, const Context& context);

/// A comment line with the place and the text of a directive.
std::string comment_on(const Directive& directive, const Context& context);

}  // namespace baton::nginx
