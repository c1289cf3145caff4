#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/nginx/match.hpp"
#include "server/nginx/values.hpp"

namespace baton::nginx {

struct Header {
  std::string name;
  std::string value;
  bool is_always = true;  // Whether a refusal has it too.

  bool operator==(const Header&) const = default;
};

using Headers = std::vector<Header>;

/// Headers for some of a route's files, over the route's own.
struct Overlay {
  const Directive* origin = nullptr;
  Names types;
  PatternPointer names;  // In place of types.
  Headers headers;

  bool operator==(const Overlay&) const = default;
};

struct Root {
  std::string path;
  std::string mount;  // The part of a request's path that `path` stands for, with no final slash.

  bool operator==(const Root&) const = default;
};

/// A path or a URL that a request is sent on to, with baton's placeholders.
struct Target {
  std::string text;
  const Directive* origin = nullptr;

  bool operator==(const Target& other) const { return text == other.text; }
};

struct Access {
  std::string realm;
  std::string users;  // Empty if there is no password.
  std::optional<Names> allow;
  Names deny;
  std::string rate = "off";
  std::uint64_t burst = 0;

  bool keeps_some_out() const { return !users.empty() || allow || !deny.empty(); }
  bool operator==(const Access&) const = default;
};

/// A test of $request_uri that can keep a request from its file. nginx tests the path that was
/// asked for, even if the request has come from there to another location.
struct UriGuard {
  const Directive* origin;
  Match asked;            // The requests that it may stop.
  bool is_exact = false;  // Whether it stops just those.

  bool operator==(const UriGuard&) const = default;
};

/// All that nginx does with some requests. It does not depend on other routes.
struct Route {
  enum class Kind { files, answer, refusal, rewrite };

  Kind kind = Kind::files;
  Directives origins;  // The blocks and directives that led here, from the outside in.
  const Directive* obstacle = nullptr;  // What was stopped, if that is why it refuses.
  bool precedes_locations = false;      // Whether it comes from a server's own rewrite directives.
  Match match;
  PatternPointer captures;           // The regex whose groups its targets use.
  std::vector<UriGuard> uri_guards;  // Those that its requests have come through.

  int status = 0;
  std::string redirect;
  std::string body;
  Root root;
  Names index{"index.html"};
  std::vector<Target> tries;   // nginx looks for these with the settings of this route.
  std::optional<Target> next;  // A rewrite or a fallback, for which nginx picks a location again.
  std::map<int, Target> error_pages;
  bool needs_try = false;     // Whether `clean_urls` cannot stand for `tries`.
  bool lifts_guards = false;  // Whether a rewrite undoes the guards of the routes beneath it.
  bool has_listing = false;
  bool is_internal = false;
  bool compresses = true;
  std::string default_type = "application/octet-stream";
  std::string bandwidth = "off";
  std::string access_log;  // Empty for that of the whole config.
  Access access;
  Headers headers;
  std::vector<Overlay> overlays;

  const Directive& origin() const { return *origins.back(); }
  /// Whether it is there just to undo guards for the rewrite after it.
  bool only_lifts() const { return kind == Kind::rewrite && !next; }
  bool tries_path(std::string_view text) const;
  /// Whether it may send the file at the request's own path.
  bool sends_own_file() const {
    return kind == Kind::files && (tries.empty() || tries_path("{path}"));
  }
  bool has_passed(const UriGuard& guard) const;
  /// At least the paths that `target` stands for in this route.
  Match paths_of(const Target& target) const;
  /// Leaves it at least the requests that `other` takes too. False if there are none.
  bool narrow(const Match& other);
  /// Makes it refuse, in place of whatever it did.
  void refuse(const Directive& cause, int refusal = 403);
  /// Keeps requests from going on to `target`. The route refuses if that leaves it nothing to do.
  void withdraw(const Target& target);
};

/// The first that matches a request decides.
using Routes = std::vector<Route>;

/// The routes that may decide a request which nginx has sent on to one of `paths`.
std::vector<const Route*> routes_for(const Match& paths, const Routes& routes);

}  // namespace baton::nginx
