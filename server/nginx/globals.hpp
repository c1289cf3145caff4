#pragma once

#include <string>

#include "server/nginx/context.hpp"
#include "server/nginx/scope.hpp"

// The settings that are not a site's. `top` is the whole config, and is `http` in a server file.
namespace baton::nginx {

/// The lines for `user` and `workers`. Reports all else that stands outside `http`.
std::string process_lines(const Directive& top, const Directive& http, Report& report);

/// The [log] table, if it has any key. Sets the access log of `context`.
std::string log_table(const Directive& top, const Directive& http, Context& context);

std::string limits_table(const Directive& top, const Scope& http, Report& report);

}  // namespace baton::nginx
