#pragma once

#include <set>
#include <string>

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// Paths to try a server on: some for each route that leads to files, and their folders.
std::set<std::string> sample_paths(const Routes& routes, Context& context);

}  // namespace baton::nginx
