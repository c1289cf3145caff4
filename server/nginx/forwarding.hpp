#pragma once

#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

// Translates `proxy_pass` and the directives that go with it.
namespace baton::nginx {

/// Whether the scope's requests go to a backend over HTTP.
bool forwards(const Scope& scope);
/// The values for which requests must be split into cases before add_backend().
Names forwarded_values(const Scope& scope);
/// Gives the route the backend of the `proxy_pass` in force. Throws Obstacle.
void add_backend(Route& route, const State& state);

}  // namespace baton::nginx
