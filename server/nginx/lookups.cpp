#include "server/nginx/lookups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "server/nginx/files.hpp"

// For a path in `try`, an index or an error page, baton takes the root from the route that the new
// path matches, and only that route's guards apply: not its redirect or rewrite. The headers are
// those of whichever of the two routes comes first here.
namespace baton::nginx {
namespace {

using Kind = Route::Kind;

bool have_same_headers(const Route& one, const Route& other) {
  return one.headers == other.headers && one.overlays == other.overlays;
}

/// Whether `page` has no guard but those that `route` has too.
bool is_as_open(const Route& page, const Route& route) {
  const std::map<std::string, std::string_view> open{
      {"auth", "auth = false"}, {"allow", R"(allow = "all")"}, {"deny", "deny = []"}};
  return std::all_of(open.begin(), open.end(), [&](const auto& entry) {
    const std::string& line = page.lines.at(entry.first);
    const auto own = route.lines.find(entry.first);
    return line == entry.second || (own != route.lines.end() && own->second == line);
  });
}

const Directive& origin_of(const Route& route) {
  return *route.origins.back();
}

/// Neither server gives such a route a say over a file that is sent under another name.
bool is_passed_by(const Route& route) {
  return route.kind == Kind::answer && route.match.is_by_request_uri;
}

bool is_internal(const Route& route) {
  return route.lines.contains("internal") && route.lines.at("internal").ends_with("true");
}

/// Whether it keeps its files from clients in a way that baton's `try` would pass by.
bool withholds_files(const Route& route) {
  return route.kind == Kind::answer || route.kind == Kind::rewrite ||
         (route.kind == Kind::files && is_internal(route));
}

/// Whether a request that `route` has taken is known to fail the header tests of `other`.
bool is_ruled_out(const Route& route, const Route& other) {
  Match paths = other.match;
  paths.headers.clear();
  paths.header_exceptions.clear();
  return &other < &route && paths.covers({route.match.known_prefix(), "", route.match.is_exact});
}

class Check {
 public:
  Check(Routes& routes, Context& context) : routes_(routes), context_(context) {
    const auto base = std::find_if(routes.begin(), routes.end(), [](const Route& route) {
      return route.kind != Kind::rewrite && route.match.covers({"/"});
    });
    if (base != routes.end() && !base->captures) site_root_ = base->root;
    has_guards_ = std::any_of(routes.begin(), routes.end(), [](const Route& route) {
      return route.kind == Kind::files && !is_as_open(route, {});
    });
  }

  void run() {
    for (Route& route : routes_) {
      for (const Lookup& lookup : std::vector(route.lookups)) {
        for (const Route* other : candidates(lookup.shape)) {
          context_.spend(route.lookups.size());
          if (std::count(route.lookups.begin(), route.lookups.end(), lookup) == 0)
            break;  // Taken out.
          check(route, lookup, *other);
        }
      }
      if (route.tries_folder()) {
        context_.report.differs(*route.tries_origin,
                                "A folder that is named without its slash gets its index and no "
                                "redirect, and none is listed.");
      }
    }
    check_indexes();
    for (auto entry = additions_.rbegin(); entry != additions_.rend(); ++entry) {
      context_.spend(routes_.size());
      routes_.insert(routes_.begin() + entry->first, std::move(entry->second));
    }
  }

 private:
  /// The routes that a path of this shape could meet.
  const std::vector<const Route*>& candidates(const Shape& shape) {
    const auto [entry, is_new] =
        candidates_.try_emplace({shape.prefix, shape.suffix, shape.is_constant});
    for (auto route = routes_.begin(); is_new && route != routes_.end(); ++route) {
      if (!route->match.may_match(shape)) continue;
      entry->second.push_back(&*route);
      if (route->kind != Kind::rewrite && !is_passed_by(*route) && route->match.covers(shape))
        break;
    }
    context_.spend(entry->second.size() + (is_new ? routes_.size() / 8 : 0));
    return entry->second;
  }

  void check(Route& route, const Lookup& lookup, const Route& other) {
    if (other.match.has_headers() && is_ruled_out(route, other)) return;
    if (lookup.kind == Lookup::Kind::rewrite) return check_rewrite(route, lookup, other);
    if (&other == &route) return;
    if (other.kind == Kind::refusal && other.match.is_by_request_uri) {
      differs(lookup, "baton does not send a file whose own path is refused by {}.", other);
    }
    if (lookup.kind == Lookup::Kind::in_place) return check_in_place(route, lookup, other);
    if (is_passed_by(other)) return check_lent_root(route, lookup, other);
    if (other.obstacle != nullptr && other.match.covers(lookup.shape)) {
      context_.report.stop(*lookup.origin, fmt::format("it leads to {}, which is not translated",
                                                       other.obstacle->place()));
      remove(route, lookup);
    } else if (other.kind == Kind::answer && lookup.kind == Lookup::Kind::error_page) {
      differs(lookup, "The page's own path is answered by {}, so baton sends its built-in page.",
              other);
      remove(route, lookup);
    } else if (other.kind == Kind::answer || other.kind == Kind::rewrite) {
      context_.report.stop(
          *lookup.origin,
          fmt::format("its path is redirected or rewritten again at {}", origin_of(other).place()));
      remove(route, lookup);
    } else if (lookup.kind == Lookup::Kind::fallback) {
      check_fallback(route, lookup, other);
    } else if (other.kind == Kind::refusal || !is_as_open(other, route)) {
      differs(lookup,
              "If a guard at {} refuses this page, baton keeps the first error's status and sends "
              "its built-in page.",
              other);
    } else if (other.kind == Kind::files && other.tries.size() + other.spa.size() > 0 &&
               !starts_with_own_path(other)) {
      differs(lookup, "baton sends this very file, and does not follow the try_files of {}.",
              other);
    }
  }

  /// A route that answers has the site's root, which could hold files that nginx never served.
  void check_lent_root(Route& route, const Lookup& lookup, const Route& other) {
    const auto has_site_root = [&](const Route* each) {
      return each->kind != Kind::files || each->root == site_root_;
    };
    const std::vector<const Route*>& owners = candidates(lookup.shape);
    if (lookup.kind == Lookup::Kind::in_place
            ? has_site_root(&route)
            : std::all_of(owners.begin(), owners.end(), has_site_root)) {
      if (route.spa == lookup.shape.prefix)
        differs(lookup, "This page gets the headers of {}.", other);
      return;
    }
    context_.report.stop(
        *lookup.origin,
        fmt::format("baton would look for this file in the site's root, because of {}",
                    origin_of(other).place()));
    lookup.kind == Lookup::Kind::in_place ? route.refuse(*lookup.origin) : remove(route, lookup);
  }

  static bool starts_with_own_path(const Route& route) {
    return route.tries.empty() || route.tries.front() == "{path}";
  }

  void check_fallback(const Route& route, const Lookup& lookup, const Route& other) {
    if (other.kind != Kind::files) return;
    if (!starts_with_own_path(other) ||
        (!lookup.shape.is_constant && (!other.spa.empty() || other.tries.size() > 1))) {
      differs(lookup, "baton sends this very file, and does not follow the try_files of {}.",
              other);
    }
    if (&route < &other && route.spa != lookup.shape.prefix && !have_same_headers(route, other)) {
      differs(lookup, "The fallback gets the headers of this location, not those of {}.", other);
    }
    if (!lookup.shape.is_constant || !contains(lookup.shape.prefix, '.')) {
      differs(lookup, "If the fallback is a folder, baton neither redirects to it nor lists it.",
              other);
    }
  }

  void check_in_place(Route& route, const Lookup& lookup, const Route& other) {
    if (other.kind == Kind::refusal || other.kind == Kind::rewrite) return;
    // If the new path had that prefix, so would the old one, and `other` would have taken it.
    const std::string& prefix = other.match.prefix;
    if (lookup.shape.adds_extension && &other < &route && !contains(prefix, '.') &&
        other.match.covers({prefix}))
      return;
    if (other.kind == Kind::answer) check_lent_root(route, lookup, other);
    if (route.obstacle != nullptr || is_passed_by(other)) return;
    const Root& root = other.kind == Kind::files ? other.root : site_root_;
    // A client that chooses the file's name could otherwise pick from an internal location's root.
    const bool opens_root =
        withholds_files(other) && !other.match.is_exact && !lookup.shape.suffix.starts_with('/');
    if (root != route.root && (opens_root || other.match.covers(lookup.shape))) {
      context_.report.stop(*lookup.origin,
                           fmt::format("baton would look for this file in the root of {}",
                                       origin_of(other).place()));
      return route.refuse(*lookup.origin);
    }
    if (root != route.root) {
      differs(lookup, "A name that also matches {} is looked for in the root there.", other);
    } else if ((&other < &route || route.spa == lookup.shape.prefix) &&
               !have_same_headers(route, other)) {
      differs(lookup, "A file whose name matches {} gets the headers from there.", other);
    }
    if (other.kind == Kind::files && other.index != route.index &&
        lookup.shape.suffix.find('.') == std::string::npos) {
      differs(lookup, "A folder whose name matches {} gets the index from there.", other);
    }
  }

  /// In baton a new path meets all routes again, but each rewrite only once.
  void check_rewrite(const Route& route, const Lookup& lookup, const Route& other) {
    const bool is_last = lookup.origin->has_arg("last") || lookup.origin->has_arg("break");
    if (&other == &route) {
      if (!route.precedes_locations)
        differs(lookup, "baton applies a rewrite only once, even if the new path matches it again.",
                other);
    } else if (other.precedes_locations &&
               (is_last || !route.precedes_locations || &other < &route)) {
      if (other.match.covers(lookup.shape) && other.kind != Kind::rewrite) {
        context_.report.stop(*lookup.origin, fmt::format("in baton the new path also meets {}",
                                                         origin_of(other).place()));
      } else {
        differs(lookup, "In baton the new path also meets {}.", other);
      }
    } else if (other.kind == Kind::answer || other.match.is_by_request_uri) {
      differs(lookup, "At {}, $request_uri stands for the new path.", other);
    }
    if (has_guards_ && is_internal(other)) {
      differs(lookup,
              "{} is internal, so baton also applies the guards of any other location that matches "
              "the path that was asked for.",
              other);
    }
    if (other.kind == Kind::files && !lookup.shape.suffix.ends_with('/') &&
        !contains(lookup.shape.suffix, '.')) {
      differs(lookup,
              "If the new path is a folder without its slash, baton adds one to the path that was "
              "asked for.",
              other);
    }
  }

  void remove(Route& route, const Lookup& lookup) {
    std::erase(route.lookups, lookup);
    if (lookup.kind == Lookup::Kind::error_page) {
      std::erase_if(route.error_pages,
                    [&](const auto& page) { return page.second == lookup.shape.prefix; });
    } else if (route.spa == lookup.shape.prefix) {
      route.spa.clear();
    } else if (route.tries.size() > 1) {
      route.tries.pop_back();
      simplify_tries(route, context_.report);
    } else {
      route.refuse(*lookup.origin);
    }
  }

  void differs(const Lookup& lookup, std::string_view how, const Route& other) {
    context_.report.differs(*lookup.origin,
                            fmt::format(fmt::runtime(how), origin_of(other).place()));
  }

  /// A folder and its index may match different routes. This tries the folders where routes start.
  void check_indexes() {
    std::set<std::string> folders;
    for (const Route& route : routes_) {
      const std::string prefix = route.match.known_prefix();
      const std::string start = prefix.substr(0, prefix.rfind('/') + 1);
      if (route.match.is_exact && route.kind != Kind::files && prefix == start) continue;
      folders.insert(start);
      if (!route.match.is_exact)
        folders.insert({start + "a/", prefix == start ? start : prefix + '/'});
    }
    for (const std::string& folder : folders) {
      check_index(folder);
      check_folder_name(folder);
    }
  }

  /// For $uri/, nginx redirects /a to /a/, which may then be withheld. baton would send the index
  /// at once, so /a gets a route that does not try the folder.
  void check_folder_name(const std::string& folder) {
    const Shape name{folder.substr(0, folder.size() - 1), "", true};
    const std::vector<const Route*>& owners = candidates({folder, "", true});
    if (std::none_of(owners.begin(), owners.end(), [&](const Route* owner) {
          return withholds_files(*owner) && !owner->match.may_match(name);
        }))
      return;
    for (const Route* route : candidates(name)) {
      context_.spend(200);
      Route narrow = *route;
      if (std::erase(narrow.tries, "{path}/") == 0) continue;
      narrow.match.require_path(name.prefix);
      if (narrow.captures || narrow.tries.empty()) {
        context_.report.stop(*route->tries_origin,
                             fmt::format("baton would send the index of {}", printable(folder)));
        narrow.refuse(*route->tries_origin);
      }
      additions_.emplace(route - routes_.data(), std::move(narrow));
    }
  }

  void check_index(const std::string& folder) {
    for (const Route* route : candidates({folder, "", true})) {
      if (route->kind == Kind::rewrite) return;
      if (route->kind != Kind::files || !starts_with_own_path(*route)) continue;
      for (const std::string& name : std::vector(route->index)) {
        if (drop_withheld_index(routes_[static_cast<std::size_t>(route - routes_.data())], folder,
                                name))
          continue;
        for (const Route* other : candidates({folder + name, "", true})) {
          // A test of a header that the folder's own path meets has been passed already.
          if (!other->match.has_headers() ||
              (other->kind == Kind::answer && !other->match.may_match({folder, "", true})))
            check_index(*route, name, *other);
        }
      }
    }
  }

  /// nginx never sends an index whose own path is answered in another way. Unless it is a page, it
  /// may be a script, so baton must not send it either. Returns whether the name was dropped.
  bool drop_withheld_index(Route& route, const std::string& folder, const std::string& name) {
    if (name.ends_with(".html") || name.ends_with(".htm")) return false;
    const Shape path{folder + name, "", true};
    const auto refuses = [&](const Route& other) {
      return other.kind == Kind::refusal && other.match.covers(path);
    };
    context_.spend(routes_.size());
    if (std::any_of(routes_.begin(), routes_.end(), refuses)) return false;
    for (const Route* other : candidates(path)) {
      const bool leads_away = other->kind == Kind::answer || other->kind == Kind::rewrite;
      if (!leads_away || is_passed_by(*other) || other->match.has_headers()) continue;
      context_.report.stop(
          origin_of(*other),
          fmt::format("baton cannot apply it to an index, so {} is not used as one",
                      printable(name)));
      std::erase(route.index, name);
      return true;
    }
    return false;
  }

  void check_index(const Route& route, const std::string& name, const Route& other) {
    if (&other == &route || other.kind == Kind::refusal || is_passed_by(other)) return;
    const bool is_files = other.kind == Kind::files;
    if (!is_files || other.root != route.root || !starts_with_own_path(other)) {
      context_.report.differs(
          origin_of(other), fmt::format("This also applied in nginx when {} was sent as a folder's "
                                        "index. baton sends that file from the folder itself.",
                                        name));
    } else if (&route < &other && !have_same_headers(route, other)) {
      context_.report.differs(
          origin_of(route),
          fmt::format("An index such as {} gets the headers from here, which it did not in nginx.",
                      name));
    }
  }

  Routes& routes_;
  Context& context_;
  Root site_root_;
  bool has_guards_ = false;
  std::multimap<std::ptrdiff_t, Route> additions_;  // By the position of the route to precede.
  std::map<std::tuple<std::string, std::string, bool>, std::vector<const Route*>> candidates_;
};

}  // namespace

void check_lookups(Routes& routes, Context& context) {
  Check(routes, context).run();
}

}  // namespace baton::nginx
