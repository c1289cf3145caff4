#pragma once

#include <map>
#include <set>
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
  Headers guarded_headers;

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

/// A test of $request_uri that can keep a request from its file. nginx tests the path that was
/// asked for, even if the request has come from there to another location.
struct UriGuard {
  const Directive* origin;
  Match asked;            // The requests that it may stop.
  bool is_exact = false;  // Whether it stops just those.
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
  std::set<std::string> not_always;  // In lower case, the headers that nginx keeps from errors.
  Headers guarded_headers;
  std::vector<Overlay> overlays;
  std::map<int, std::string> error_pages;
  std::vector<Lookup> lookups;
  std::vector<UriGuard> uri_guards;  // Those that its requests have come through.

  void set(const std::string& key, const std::string& toml) { lines[key] = key + " = " + toml; }
  bool has(const std::string& key, const std::string& toml) const;
  const Directive& origin() const { return *origins.back(); }
  bool is_internal() const { return has("internal", "true"); }
  bool tries_folder() const;
  /// Whether it may send the file at the request's own path.
  bool sends_own_file() const;
  bool has_passed(const UriGuard& guard) const;
  bool has_headers_of(const Route& other) const;
  /// Leaves it at least the requests that `other` takes too. False if there are none.
  bool narrow(const Match& other);
  /// Makes it refuse, in place of whatever it did.
  void refuse(const Directive& cause, int status = 403);
};

/// The first that matches a request decides.
using Routes = std::vector<Route>;

}  // namespace baton::nginx
