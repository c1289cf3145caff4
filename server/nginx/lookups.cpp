#include "server/nginx/lookups.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "server/nginx/candidates.hpp"
#include "server/nginx/files.hpp"
#include "server/nginx/guards.hpp"

// For a path in `try` or an error page, baton takes the root from the route that the new
// path matches, and only that route's guards apply: not its redirect or rewrite. The headers are
// those of whichever of the two routes comes first here.
namespace baton::nginx {
namespace {

using Kind = Route::Kind;

bool withholds_own_file(const Route& route) {
  return route.kind == Kind::files && !route.sends_own_file();
}

/// Whether it keeps its files from clients in a way that baton's `try` would pass by.
bool withholds_files(const Route& route) {
  return route.kind != Kind::refusal && (!route.sends_own_file() || route.is_internal());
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
  Check(Routes& routes, Context& context)
      : routes_(routes), context_(context), candidates_(routes, context) {
    const auto base = std::find_if(routes.begin(), routes.end(), [](const Route& route) {
      return route.kind != Kind::rewrite && route.match.covers({"/"});
    });
    if (base != routes.end() && !base->captures) site_root_ = base->root;
  }

  void run() {
    for (Route& route : routes_) {
      for (const Lookup& lookup : std::vector(route.lookups)) {
        for (const Route* other : candidates_.of(lookup.shape)) {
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
  }

 private:
  void check(Route& route, const Lookup& lookup, const Route& other) {
    if (other.match.has_headers() && is_ruled_out(route, other)) return;
    if (lookup.kind == Lookup::Kind::rewrite) return check_rewrite(route, lookup, other);
    if (lookup.kind == Lookup::Kind::error_page) check_guarded_page(route, lookup, other);
    if (&other == &route && (lookup.kind == Lookup::Kind::in_place || !withholds_own_file(route)))
      return;
    if (other.kind == Kind::refusal && other.match.is_by_request_uri) {
      differs(lookup, "baton does not send a file whose own path is refused by {}.", other);
    }
    if (lookup.kind == Lookup::Kind::in_place) return check_in_place(route, lookup, other);
    if (answers_only_direct_requests(other)) return check_lent_root(route, lookup, other);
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
          fmt::format("its path is redirected or rewritten again at {}", other.origin().place()));
      remove(route, lookup);
    } else if (other.kind == Kind::refusal && !other.match.has_headers() &&
               lookup.shape.prefix.ends_with('/') &&
               lies_under_rewrite(other, {lookup.shape.prefix})) {
      differs(lookup, "The folder is refused by {}, so a missing file gets 404.", other);
      remove(route, lookup);
    } else if (withholds_own_file(other)) {
      context_.report.stop(
          *lookup.origin,
          fmt::format("{} sends another file than the one it names", other.origin().place()));
      remove(route, lookup);
    } else if (lookup.kind == Lookup::Kind::fallback) {
      check_fallback(route, lookup, other);
    } else if (!starts_with_own_path(other)) {
      differs(lookup, "baton sends this very file, and does not follow the try_files of {}.",
              other);
    }
  }

  /// baton sends the page for a refusal in spite of the guards that refused, and of the site's. In
  /// nginx the page has to pass its own guards, so one that has any is not used for a refusal.
  void check_guarded_page(Route& route, const Lookup& lookup, const Route& page) {
    const bool is_refused = page.kind == Kind::refusal;
    if (!is_refused && !has_access_rules(page)) return;
    const bool is_for_any_status = is_refused || route.kind != Kind::files || route.is_internal();
    const auto is_withheld = [&](const auto& entry) {
      const auto& [status, path] = entry;
      return path == lookup.shape.prefix &&
             (is_for_any_status || status == 401 || status == 403 || status == 429);
    };
    if (std::erase_if(route.error_pages, is_withheld) > 0) {
      differs(lookup,
              "This page is guarded by {}, so baton sends its built-in page with a refusal.", page);
    } else if (has_access_rules(page, route)) {
      differs(lookup,
              "This page is guarded by {}, so baton keeps the first error's status and sends its "
              "built-in page.",
              page);
    }
  }

  /// A route that answers has the site's root, which could hold files that nginx never served.
  void check_lent_root(Route& route, const Lookup& lookup, const Route& other) {
    const auto has_site_root = [&](const Route* each) {
      return each->kind != Kind::files || each->root == site_root_;
    };
    const std::vector<const Route*>& owners = candidates_.of(lookup.shape);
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
                    other.origin().place()));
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
    if (&route < &other && route.spa != lookup.shape.prefix && !route.has_headers_of(other)) {
      differs(lookup, "The fallback gets the headers of this location, not those of {}.", other);
    }
    if (!lookup.shape.is_constant || !contains(lookup.shape.prefix, '.')) {
      differs(lookup, "If the fallback is a folder, baton neither redirects to it nor lists it.",
              other);
    }
  }

  /// A rewrite undoes the guards of the routes beneath it, and leaves their roots in force.
  bool lies_under_rewrite(const Route& route, const Shape& shape) {
    const std::vector<const Route*>& owners = candidates_.of(shape);
    return std::any_of(owners.begin(), owners.end(), [&](const Route* each) {
      return each < &route && each->kind == Kind::rewrite &&
             Match(each->match).require(route.match);
    });
  }

  void check_in_place(Route& route, const Lookup& lookup, const Route& other) {
    const bool is_under_rewrite = lies_under_rewrite(other, lookup.shape);
    if (other.kind == Kind::rewrite || (other.kind == Kind::refusal && !is_under_rewrite)) return;
    if (other.is_internal() && route.has("clean_urls", "true")) {
      // Unlike `try`, a clean URL does not lead to an internal file.
      route.set("clean_urls", "false");
      route.tries = {"{path}", "{path}.html", "{path}/"};
    }
    // If the new path had that prefix, so would the old one, and `other` would have taken it.
    const std::string& prefix = other.match.prefix;
    if (lookup.shape.adds_extension && &other < &route && !contains(prefix, '.') &&
        other.match.covers({prefix}))
      return;
    if (other.kind == Kind::answer) check_lent_root(route, lookup, other);
    if (route.obstacle != nullptr || answers_only_direct_requests(other)) return;
    const Root& root = other.kind == Kind::files ? other.root : site_root_;
    // A client that chooses the file's name could otherwise pick from an internal location's root.
    const bool is_withheld = (withholds_files(other) || is_under_rewrite) && !other.match.is_exact;
    const bool opens_root = is_withheld && !lookup.shape.suffix.starts_with('/');
    if (root != route.root && (opens_root || other.match.covers(lookup.shape))) {
      context_.report.stop(
          *lookup.origin,
          fmt::format("baton would look for this file in the root of {}", other.origin().place()));
      return route.refuse(*lookup.origin);
    }
    if (root != route.root) {
      differs(lookup, "A name that also matches {} is looked for in the root there.", other);
    } else if ((&other < &route || route.spa == lookup.shape.prefix) &&
               !route.has_headers_of(other)) {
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
    if (&other == &route) return;
    if (other.precedes_locations && (is_last || !route.precedes_locations || &other < &route)) {
      if (other.match.covers(lookup.shape) && other.kind != Kind::rewrite) {
        context_.report.stop(*lookup.origin, fmt::format("in baton the new path also meets {}",
                                                         other.origin().place()));
      } else {
        differs(lookup, "In baton the new path also meets {}.", other);
      }
    } else if (other.kind == Kind::answer || other.match.is_by_request_uri) {
      differs(lookup, "At {}, $request_uri stands for the new path.", other);
    }
    if (other.kind == Kind::files && !lookup.shape.suffix.ends_with('/') &&
        !contains(lookup.shape.suffix, '.')) {
      differs(lookup,
              "If the new path is a folder without its slash, baton adds one to the path that was "
              "asked for.",
              other);
    }
  }

  void remove(Route& route, const Lookup& lookup) { remove_lookup(route, lookup, context_.report); }

  void differs(const Lookup& lookup, std::string_view how, const Route& other) {
    context_.report.differs(*lookup.origin, fmt::format(fmt::runtime(how), other.origin().place()));
  }

  Routes& routes_;
  Context& context_;
  Candidates candidates_;
  Root site_root_;
};

}  // namespace

void check_lookups(Routes& routes, Context& context) {
  Check(routes, context).run();
}

}  // namespace baton::nginx
