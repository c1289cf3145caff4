#pragma once

#include "server/nginx/context.hpp"
#include "server/nginx/scope.hpp"

namespace baton::nginx {

/// Works out which server nginx picks for each address and name, and adds the sites to `document`,
/// with the settings for proxies. False if there is no site.
bool add_sites(Node& document, const Directive& http, const Scope& scope, Context& context);

}  // namespace baton::nginx
