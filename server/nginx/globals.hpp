#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/scope.hpp"

namespace baton::nginx {

/// The settings that are not a site's. `top` is the whole config, and is `http` in a server file.
/// Sets the access log of `context`, and reports all else that stands outside `http`.
Node global_settings(const Directive& top, const Directive& http, const Scope& scope,
                     Context& context);

}  // namespace baton::nginx
