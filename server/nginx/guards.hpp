#pragma once

#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

namespace baton::nginx {

/// Gives a route its address lists, password and rate, or makes it refuse.
/// Throws Obstacle.
void add_guards(Route& route, const State& state);

/// The proxies that `set_real_ip_from` names, if baton can learn the client's address from them.
Names trusted_proxies_of(const Scope& scope, Report& report);

}  // namespace baton::nginx
