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
  /// The requests that it may stop. A map can have thousands, so the routes share one list.
  std::shared_ptr<std::vector<Match>> asked = std::make_shared<std::vector<Match>>(1);
};

struct Backend {
  std::string url;
  Headers headers;  // Those of the request that are not baton's own.
  std::string timeout = "60s";
  std::string max_body = "1024MiB";
};

enum class Outcome { files, answer, refusal, rewrite, forward };

/// All that nginx does with some requests. It does not depend on other routes.
struct Route {
  Outcome outcome = Outcome::files;
  Directives origins;  // The blocks and directives that led here, from the outside in.
  Directives notes;    // Those for whose sake it was split off another route.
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
  std::optional<Backend> backend;  // In a route for files, it gets the requests that find none.
  /// What a rewrite has left out because no file depends on it, although a backend's answer may.
  const Directive* lost_for_backend = nullptr;
  std::map<int, Target> error_pages;
  bool needs_try = false;     // Whether `clean_urls` cannot stand for `tries`.
  bool tries_index = false;   // Whether baton needs `try` to reach the index.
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
  bool has_content() const { return outcome == Outcome::files || outcome == Outcome::forward; }
  /// Whether no request gets past it. baton skips a rewrite that it has used already.
  bool takes_all() const { return outcome != Outcome::rewrite && match.covers({}); }
  bool tries_path(std::string_view text) const;
  /// Whether it may send the file at the request's own path.
  bool sends_own_file() const {
    return outcome == Outcome::files && (tries.empty() || tries_path("{path}"));
  }
  /// Whether it sends the file at a path to any client that asks for it and passes the guards.
  bool is_public() const { return sends_own_file() && !is_internal; }
  /// Whether baton applies it to every path that a request visits.
  bool is_guard() const {
    return outcome == Outcome::refusal || (outcome == Outcome::answer && match.has_headers());
  }
  /// Whether entries of `try` can take the place of its index.
  bool may_try_index() const {
    return notes.empty() && (tries.empty() || (tries.size() == 2 && tries_path("{path}/")));
  }
  bool has_passed(const UriGuard& guard) const;
  /// At least the paths that `target` stands for in this route.
  Match paths_of(const Target& target) const;
  /// Leaves it at least the requests that `other` takes too. False if there are none.
  bool narrow(const Match& other);
};

/// The first that matches a request decides.
using Routes = std::vector<Route>;

/// How baton looks for a route's files.
struct Search {
  Names index;
  Names tries;
  std::string spa;
  bool has_clean_urls = false;

  explicit Search(const Route& route);
};

}  // namespace baton::nginx
