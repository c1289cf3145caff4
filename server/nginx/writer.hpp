#pragma once

#include <string>

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// The most that baton loads.
constexpr std::size_t max_output_size = 8 * 1024 * 1024;

/// The TOML for a site's own per-path keys, and for its routes.
std::string write_routes(const Routes& routes, Context& context);

/// A comment line with the place and the text of a directive.
std::string comment_on(const Directive& directive, const Context& context);

}  // namespace baton::nginx
