#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "server/nginx/match.hpp"
#include "server/nginx/syntax.hpp"

namespace baton::nginx {

using Headers = std::vector<std::pair<std::string, std::string>>;

/// Headers for some of a route's files, over the route's own.
struct Overlay {
  const Directive* origin = nullptr;
  std::vector<std::string> types;
  PatternPointer names;  // In place of types.
  Headers headers;

  bool operator==(const Overlay&) const = default;
};

struct Root {
  std::string path;
  std::string mount;  // The part of a request's path that `path` stands for, with no final slash.

  bool operator==(const Root&) const = default;
};

/// Another path that a route sends requests on to.
struct Lookup {
  enum class Kind {
    in_place,  // nginx looks for the file with the settings of the location that it is in.
    fallback,  // nginx picks a location again, as it does for the other two.
    error_page,
    rewrite,
  };

  Kind kind;
  const Directive* origin;
  Shape shape;

  bool operator==(const Lookup&) const = default;
};

/// All that happens to some requests. It does not depend on other routes, as a location does not.
struct Route {
  enum class Kind { files, answer, refusal, rewrite };

  Kind kind = Kind::files;
  Directives origins;  // The blocks and directives that led here, from the outside in.
  const Directive* obstacle = nullptr;  // What was stopped, if that is why it refuses.
  bool precedes_locations = false;      // Whether it comes from a server's own rewrite directives.
  Match match;
  PatternPointer captures;

  Root root;
  std::vector<std::string> index;
  std::vector<std::string> tries;
  const Directive* tries_origin = nullptr;
  std::string spa;
  /// The lines of TOML for each other setting that matters here, by the name of the first key.
  std::map<std::string, std::string> lines;
  Headers headers;
  std::vector<Overlay> overlays;
  std::map<int, std::string> error_pages;
  std::vector<Lookup> lookups;

  void set(const std::string& key, const std::string& toml) { lines[key] = key + " = " + toml; }
  bool tries_folder() const {
    return std::any_of(tries.begin(), tries.end(), [](auto& path) { return path.ends_with('/'); });
  }
  /// Makes it refuse, in place of whatever it did.
  void refuse(const Directive& cause, int status = 403) {
    *this = {Kind::refusal, origins, &cause, precedes_locations, match};
    set("status", std::to_string(status));
  }
};

/// The first that matches a request decides.
using Routes = std::vector<Route>;

}  // namespace baton::nginx
