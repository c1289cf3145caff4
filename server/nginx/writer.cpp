#include "server/nginx/writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/escape.hpp"
#include "core/text.hpp"
#include "server/nginx/files.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/route_index.hpp"

// nginx takes the first location that matches, and baton the last route. So the route that takes
// all paths becomes the site's own keys, and the others follow in the opposite order. Each has only
// what differs from the site, and `reset` if an earlier route could otherwise show through.
namespace baton::nginx {
namespace {

/// The keys that change nothing for a route that sends no file.
constexpr std::string_view file_keys =
    "index try spa clean_urls listing default_type compress *overlay";
/// The keys that change nothing for a route that asks no backend.
constexpr std::string_view backend_keys = "proxy_timeout max_body >*";
/// The keys that neither guard nor choose a file, so that it does no harm if /a has those of /a/.
constexpr std::string_view mild_keys =
    "headers guarded_headers index spa listing default_type compress bandwidth access_log "
    "proxy* max_body";

void put_regexes(Node& table, const char* key, const Names& regexes) {
  if (regexes.size() == 1) put(table, key, regexes.front());
  if (regexes.size() > 1) put(table, key, regexes);
}

bool has_key(const Node& table, std::string_view key) {
  return std::ranges::count(table.children, key, &Node::key) > 0;
}

/// A glob for the exact path or the prefix of `match`, or empty if that needs a regex.
std::string glob_for(const Match& match, const Route& route, const Node& keys) {
  if (route.captures || !match.regexes.empty() || !is_plain_path(match.prefix)) return "";
  if (match.is_exact) {
    // A glob without ** gives a root only the path's last segment.
    const bool can_mount = match.prefix.rfind('/') == route.root.mount.size();
    return can_mount || !has_key(keys, "root") ? match.prefix : "";
  }
  const auto is_mild = [](const Node& key) { return is_among(key.key, mild_keys); };
  const bool will_do = match.prefix.ends_with('/') && std::ranges::all_of(keys.children, is_mild);
  return will_do && route.root.mount.empty() && match.prefix != "/" ? match.prefix + "**" : "";
}

/// For a route that has no other regex, so that `ignore_case` can apply to just this one.
void put_sole_regex(Node& table, const Pattern& pattern, bool may_be_glob) {
  const bool is_glob = may_be_glob && is_plain_path(pattern.literal);
  put(table, is_glob ? "path" : "regex", is_glob ? pattern.literal : pattern.text);
  if (pattern.ignores_case) put(table, "ignore_case", true);
}

void put_conditions(Node& table, const char* key, const std::map<std::string, std::string>& tests) {
  Node conditions;
  for (const auto& [name, regex] : tests) put(conditions, name, regex);
  put(table, key, conditions);
}

/// The keys that say which requests a route takes. `keys` are its others.
Node matcher_of(const Match& match, const Route& route, const Node& keys) {
  const std::string& mount = route.root.mount;
  const std::string glob = glob_for(match, route, keys);
  PatternPointer leader = route.captures;
  if (!leader && mount.empty() && !match.regexes.empty()) leader = match.regexes.back();
  const bool is_implied = match.prefix == "/" || match.prefix == mount ||
                          (leader && leader->prefix.starts_with(match.prefix));
  Names only;
  Names except;
  if (glob.empty() && (match.is_exact || !is_implied)) {
    only.push_back('^' + regex_escaped(match.prefix) + (match.is_exact ? "$" : ""));
  }
  for (const PatternPointer& each : match.regexes) {
    if (each != leader) only.push_back(each->standalone());
  }
  for (const PatternPointer& each : match.exceptions) except.push_back(each->standalone());

  Node table;
  if (!glob.empty() || !mount.empty()) {
    put(table, "path", glob.empty() ? mount + "/**" : glob);
  } else if (leader && only.empty() && except.empty()) {
    put_sole_regex(table, *leader, !route.captures && !has_key(keys, "root"));
  } else if (leader) {
    put(table, "regex", leader->standalone());
  } else if (!only.empty()) {
    put(table, "regex", std::exchange(only, {}).front());
  } else if (!match.has_headers() && !has_key(keys, "type")) {
    put(table, "path", "/**");
  }
  put_regexes(table, "only", only);
  put_regexes(table, "except", except);
  put_conditions(table, "header", match.headers);
  put_conditions(table, "except_header", match.header_exceptions);
  return table;
}

void put_access(Node& keys, const Access& base, const Access& access) {
  if (access.users != base.users || access.realm != base.realm) {
    Node auth;
    put(auth, "realm", access.realm);
    put(auth, "users", access.users);
    access.users.empty() ? put(keys, "auth", false) : put(keys, "auth", auth);
  }
  if (access.allow != base.allow) {
    access.allow ? put(keys, "allow", *access.allow) : put(keys, "allow", "all");
  }
  if (access.deny != base.deny) put(keys, "deny", access.deny);
  if (access.rate != base.rate || access.burst != base.burst) {
    put(keys, "rate", access.rate);
    if (access.burst != 0) put(keys, "burst", access.burst);
  }
}

void put_file_keys(Node& keys, const Route& base, const Route& route) {
  const auto put_change = [&](const char* key, const auto& old_value, const auto& value) {
    if (value != old_value) put(keys, key, value);
  };
  const Search old_search(base);
  const Search search(route);
  if (route.root != base.root || !route.root.mount.empty()) put(keys, "root", route.root.path);
  put_change("index", old_search.index, search.index);
  // A `proxy` undoes the `try` beneath it.
  put_change("try", route.backend ? Names() : old_search.tries, search.tries);
  if (search.spa != old_search.spa) {
    search.spa.empty() ? put(keys, "spa", false) : put(keys, "spa", search.spa);
  }
  put_change("clean_urls", old_search.has_clean_urls, search.has_clean_urls);
  put_change("listing", base.has_listing, route.has_listing);
  put_change("default_type", base.default_type, route.default_type);
  put_change("compress", base.compresses, route.compresses);
}

void put_backend(Node& keys, const Route& base, const Route& route) {
  if (!route.backend) {
    if (base.backend) put(keys, "proxy", false);
    return;
  }
  const Backend old = base.backend.value_or(Backend());
  const Backend& backend = *route.backend;
  put(keys, "proxy", backend.url);
  Node headers;
  for (const Header& header : backend.headers) {
    if (std::ranges::count(old.headers, header) == 0) put(headers, header.name, header.value);
  }
  put(keys, "proxy_headers", headers);
  if (backend.timeout != old.timeout) put(keys, "proxy_timeout", backend.timeout);
  if (backend.max_body != old.max_body) put(keys, "max_body", backend.max_body);
}

/// An empty value would remove a header that the client or the backend has sent. So the site keeps
/// only those that every backend has too. Returns whether it had others.
bool drop_unshared_headers(Route& site, const Routes& routes) {
  std::size_t dropped = 0;
  for (const Route& route : routes) {
    if (!route.backend) continue;
    const auto is_not_in = [](const Headers& others) {
      return [&](const Header& header) { return find_header(others, header.name) == nullptr; };
    };
    dropped += std::erase_if(site.headers, is_not_in(route.headers));
    if (site.backend)
      dropped += std::erase_if(site.backend->headers, is_not_in(route.backend->headers));
  }
  return dropped > 0;
}

Node pages_of(const Route& route, const Route& base) {
  Node pages;
  for (const auto& [status, page] : route.error_pages) {
    const bool is_same = base.error_pages.contains(status) && base.error_pages.at(status) == page;
    if (!is_same) put(pages, std::to_string(status), page.text);
  }
  for (const auto& [status, page] : base.error_pages) {
    if (!route.error_pages.contains(status)) put(pages, std::to_string(status), "");
  }
  return pages;
}

/// The names of the keys, and of the entries in those that baton merges by name.
std::set<std::string> names_in(const Node& keys) {
  std::set<std::string> names;
  for (const Node& key : keys.children) {
    const bool is_merged = is_among(key.key, "*headers error_pages");
    if (!is_merged) names.insert(is_among(key.key, "redirect body") ? "status" : key.key);
    for (const Node& entry : key.children) {
      if (is_merged) names.insert((key.key == "proxy_headers" ? '>' : ':') + lower_case(entry.key));
    }
  }
  return names;
}

/// Whether a key, named as by names_in(), can change what the route does.
bool matters_to(const Route& route, const std::string& name) {
  if (is_among(name, file_keys)) return route.outcome == Outcome::files;
  if (is_among(name, backend_keys)) return route.backend.has_value();
  if (is_among(name, "bandwidth proxy")) return route.has_content();
  return route.outcome != Outcome::refusal || name != ":cache-control";
}

class Writer {
 public:
  Writer(const Routes& routes, const Context& context) : routes_(routes), context_(context) {
    has_guards_ = std::ranges::any_of(routes, [](const Route& route) {
      return route.outcome == Outcome::refusal || route.is_internal || route.access != Access();
    });
  }

  Node write() {
    auto end = std::ranges::find_if(routes_, &Route::takes_all);
    if (end != routes_.end() && !end->captures) {
      site_ = *end;
      if (drop_unshared_headers(site_, routes_)) ++end;
    } else if (end != routes_.end()) {
      ++end;
    }
    Node site = keys_of(site_, {});
    site.children.front().comment = comments_on(site_);
    // Each `reset` would undo the site's overlays, so they come last if they hold for all files.
    const bool shares_overlays = std::all_of(routes_.begin(), end, [&](const Route& route) {
      return route.outcome != Outcome::files || route.overlays == site_.overlays;
    });
    if (!shares_overlays) add_overlays(site_);
    for (auto route = std::reverse_iterator(end); route != routes_.rend(); ++route) {
      route->outcome == Outcome::rewrite ? add_rewrite(*route)
                                         : add_route(*route, !shares_overlays);
    }
    if (shares_overlays) add_overlays(site_);
    if (!tables_.empty()) put(site, "route", config::array_node(std::move(tables_)));
    return site;
  }

 private:
  Node keys_of(const Route& route, const Route& base) const {
    Node keys;
    if (!route.redirect.empty()) put(keys, "redirect", route.redirect);
    if (route.status != 0) put(keys, "status", route.status);
    if (!route.body.empty()) put(keys, "body", route.body);
    if (route.outcome != Outcome::answer) put(keys, "error_pages", pages_of(route, base));
    if (route.obstacle != nullptr) return keys;
    if (route.has_content() && base.status != 0) put(keys, "status", false);
    if (route.outcome == Outcome::files) put_file_keys(keys, base, route);
    if (route.has_content()) put_backend(keys, base, route);
    if (route.has_content() && route.bandwidth != base.bandwidth)
      put(keys, "bandwidth", route.bandwidth);
    if (route.is_internal != base.is_internal) put(keys, "internal", route.is_internal);
    put_access(keys, base.access, route.access);
    if (route.access_log != base.access_log) {
      put(keys, "access_log", route.access_log.empty() ? context_.access_log : route.access_log);
    }
    // The site's own headers are kept even if it refuses, since its routes are written over them.
    const auto is_unseen = [&](const Header& header) {
      return route.outcome == Outcome::refusal && &route != &site_ &&
             (!header.is_always || header.name == "Cache-Control");
    };
    Headers old_headers = base.headers;
    Headers headers = route.headers;
    std::erase_if(old_headers, is_unseen);
    std::erase_if(headers, is_unseen);
    put_headers(keys, changes_to(old_headers, headers, route.outcome == Outcome::files));
    return keys;
  }

  void put_headers(Node& keys, const Headers& headers) const {
    Node open;
    Node guarded;
    for (const Header& header : headers) {
      put(header.is_always || !has_guards_ ? open : guarded, header.name, header.value);
    }
    put(keys, "headers", open);
    put(keys, "guarded_headers", guarded);
  }

  /// Whether a route so far may have set the key for a path of `match`.
  bool is_beneath(const std::string& key, const Match& match) {
    return written_[key].has_overlap(match);
  }

  void add_route(const Route& route, bool has_own_overlays) {
    Node keys = keys_of(route, site_);
    const std::set<std::string> names = names_in(keys);
    const auto sets = [&](const Header& each) {
      return names.contains(':' + lower_case(each.name));
    };
    const bool inherits_overlays = route.overlays == site_.overlays &&
                                   std::ranges::none_of(route.overlays, [&](auto& overlay) {
                                     return std::ranges::any_of(overlay.headers, sets);
                                   });
    // In baton `deny` lists add up, but in nginx a location's list stands alone.
    const bool has_list = names.contains("deny") && !route.access.deny.empty();
    const auto would_show = [&](const std::string& name) {
      if (!matters_to(route, name)) return false;
      if (name == "overlay") return !inherits_overlays;
      return !names.contains(name) || (name == "deny" && has_list);
    };
    const bool resets = std::ranges::any_of(written_, [&](const auto& entry) {
      return would_show(entry.first) && is_beneath(entry.first, route.match);
    });
    if (resets) {
      keys.children.push_front(config::boolean_node(true));
      keys.children.front().key = "reset";
    }
    Node list;
    if (has_list && !site_.access.deny.empty()) {
      put(list, "deny", route.access.deny);
      std::ranges::find(keys.children, "deny", &Node::key)->children.clear();
    }
    add_table(route, keys);
    add_table(route, list);
    if (has_own_overlays && (resets || !inherits_overlays)) add_overlays(route);
    // A later route must not take these for the site's.
    if (route.overlays != site_.overlays && route.outcome == Outcome::files) {
      written_["other-overlay"].add(route);
    }
  }

  /// A rewrite leaves the routes beneath it alone, but for guards: its new path may match it too.
  void add_rewrite(const Route& route) {
    Node keys;
    put(keys, "rewrite", route.next->text);
    const std::set<std::string> of_site = names_in(keys_of(site_, {}));
    const auto lifts = [&](const char* key) {
      return route.lifts_guards && (of_site.contains(key) || is_beneath(key, route.match));
    };
    for (const char* key : {"status", "internal", "auth"}) {
      if (lifts(key)) put(keys, key, false);
    }
    if (lifts("allow")) put(keys, "allow", "all");
    if (lifts("deny")) put(keys, "deny", Names());
    if (lifts("rate")) put(keys, "rate", "off");
    add_table(route, keys);
  }

  void add_overlays(const Route& route) {
    for (const Overlay& overlay : route.overlays) {
      Match match = route.match;
      if (overlay.names && !match.require(overlay.names)) continue;
      Node keys;
      if (!overlay.types.empty()) put(keys, "type", overlay.types);
      put_headers(keys, overlay.headers);
      append(matcher_of(match, {}, keys), keys, comment_on(*overlay.origin, context_));
      written_["overlay"].add(route);
    }
  }

  void add_table(const Route& route, const Node& keys) {
    if (keys.children.empty()) return;
    for (const std::string& name : names_in(keys)) {
      if (name != "reset") written_[name].add(route);
    }
    append(matcher_of(route.match, route, keys), keys, comments_on(route));
  }

  void append(Node table, Node keys, const std::string& comment) {
    table.children.splice(table.children.end(), keys.children);
    table.comment = comment;
    tables_.push_back(std::move(table));
  }

  std::string comments_on(const Route& route) const {
    std::string text;
    for (const Directives& list : {route.origins, route.notes, {route.obstacle}}) {
      for (const Directive* origin : list) {
        if (origin == nullptr || origin->name == "server") continue;
        if (const std::string line = comment_on(*origin, context_); !text.ends_with(line))
          text += line;
      }
    }
    return route.obstacle == nullptr ? text : text + "# NOT TRANSLATED, so this refuses.\n";
  }

  const Routes& routes_;
  const Context& context_;
  Route site_{.outcome = Outcome::refusal, .status = 404};  // Unless a route takes all paths.
  bool has_guards_ = false;
  std::list<Node> tables_;
  std::map<std::string, RouteIndex> written_;  // Where each key has been set.
};

}  // namespace

Node write_site(const Routes& routes, const Context& context) {
  return Writer(routes, context).write();
}

std::string comment_on(const Directive& directive, const Context& context) {
  const std::string folder = printable(context.folder) + '/';
  const std::string place = directive.place();
  return fmt::format("# {}: {}\n", place.substr(place.starts_with(folder) ? folder.size() : 0),
                     directive.text());
}

}  // namespace baton::nginx
