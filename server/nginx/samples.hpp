#pragma once

#include <set>
#include <string>

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"

namespace baton::nginx {

/// Paths to try a server on: for each route, some that it takes and some that lead to those.
std::set<std::string> sample_paths(const Routes& routes, Context& context);

/// Up to and with the last slash.
inline std::string folder_of(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

}  // namespace baton::nginx
