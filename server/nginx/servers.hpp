#pragma once

#include <string>
#include <vector>

#include "server/nginx/context.hpp"
#include "server/nginx/scope.hpp"

namespace baton::nginx {

struct Sites {
  std::string text;  // The [[site]] tables.
  std::vector<std::string> proxy_protocol;
};

/// Works out which server nginx picks for each address and name, and translates each.
Sites translate_servers(const Directive& http, const Scope& scope, Context& context);

}  // namespace baton::nginx
