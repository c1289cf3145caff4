#include "server/nginx/onward.hpp"

#include <algorithm>

namespace baton::nginx {
namespace {

using Kind = Route::Kind;

/// baton serves no path that starts with a dot.
constexpr const char* dead_end = "/.rewritten-twice";

/// `first`, and all the paths that rewrites and fallbacks may lead to from there.
std::vector<Match> paths_after(const Match& first, const Routes& routes, Context& context) {
  std::vector<Match> all{first};
  for (std::size_t i = 0; i < all.size(); ++i) {
    context.count_case();
    for (const Route* route : routes_for(all[i], routes)) {
      if (!route->next) continue;
      Match paths = route->paths_of(*route->next);
      if (std::ranges::count(all, paths) == 0) all.push_back(std::move(paths));
    }
  }
  return all;
}

/// baton sends the page for a refusal in spite of the guards that refused, and of the site's. In
/// nginx the page has to pass its own guards, so one that has any is not used for a refusal.
void drop_guarded_pages(Route& route, const Routes& routes, Report& report) {
  std::erase_if(route.error_pages, [&](const auto& entry) {
    const int status = entry.first;
    const Target& page = entry.second;
    const bool is_for_refusal = route.kind != Kind::files || route.is_internal || status == 401 ||
                                status == 403 || status == 429;
    const auto withholds = [&](const Route* owner) {
      if (owner->kind == Kind::files) {
        return !owner->sends_own_file() || (is_for_refusal && owner->access.keeps_some_out());
      }
      // A route that depends on the request keeps the page only from the requests that it refuses.
      return owner->match.has_headers()       ? is_for_refusal || owner->status == status
             : owner->match.is_by_request_uri ? owner->kind != Kind::answer
                                              : true;
    };
    if (std::ranges::none_of(routes_for(route.paths_of(page), routes), withholds)) return false;
    report.differs(*page.origin,
                   "where nginx may keep this page from a client, baton sends its built-in page");
    return true;
  });
}

/// Takes the rewrite, the fallback and the error pages from those of the route's requests that a
/// test after `target` would stop. If they are not all, they get a route of their own in `out`.
void apply_uri_guard(Route& route, const Target& target, const UriGuard& guard, Routes& out,
                     Report& report) {
  Route part = route;
  if (!part.narrow(guard.asked)) return;
  const std::string why = "a request that the test of $request_uri at " + guard.origin->place() +
                          " may stop is not sent on";
  guard.is_exact ? report.differs(*target.origin, why) : report.stop(*target.origin, why);
  Route& stopped = part.match == route.match ? route : out.emplace_back(std::move(part));
  stopped.error_pages.clear();
  if (stopped.next) stopped.withdraw(Target(*stopped.next));
  if (guard.is_exact) stopped.obstacle = nullptr;
  stopped.origins.push_back(guard.origin);
}

void apply_uri_guards(Route& route, const Routes& routes, Routes& out, Context& context) {
  std::vector<UriGuard> applied;
  std::vector<Target> targets;
  if (route.next) targets.push_back(*route.next);
  for (const auto& [status, page] : route.error_pages) targets.push_back(page);
  for (const Target& target : targets) {
    for (const Match& paths : paths_after(route.paths_of(target), routes, context)) {
      for (const Route* other : routes_for(paths, routes)) {
        // An error page that any client can ask for is no secret.
        if (route.next != target && !other->is_internal) continue;
        for (const UriGuard& guard : other->uri_guards) {
          if (route.has_passed(guard) || std::ranges::count(applied, guard) > 0) continue;
          applied.push_back(guard);
          apply_uri_guard(route, target, guard, out, context.report);
        }
      }
    }
  }
}

/// nginx rewrites before it comes to any guard, so the route undoes those beneath it. They would
/// stay undone if a request came back to the route, so then a copy without the ways back does that.
void add_rewrite(Route rewrite, const Routes& routes, Routes& out, Context& context) {
  Route open = rewrite;
  open.lifts_guards = true;
  bool may_come_back = false;
  for (const Match& paths : paths_after(rewrite.paths_of(*rewrite.next), routes, context)) {
    const auto is_own = [&](const Route* each) { return each->origins == rewrite.origins; };
    if (std::ranges::none_of(routes_for(paths, routes), is_own)) continue;
    const std::string regex = '^' + regex_escaped(paths.prefix) + (paths.is_exact ? "$" : "");
    open.lifts_guards &= open.match.exclude(context.patterns.compile(regex));
    may_come_back = true;
  }
  if (!may_come_back) return out.push_back(std::move(open));
  open.next.reset();
  if (open.lifts_guards) out.push_back(std::move(open));
  out.push_back(rewrite);
  // nginx applies a location's rewrite again and again, so it never sends a file at a path that the
  // rewrite matches. baton skips it the second time, and comes to this copy.
  rewrite.next->text = dead_end;
  if (!rewrite.precedes_locations) out.push_back(std::move(rewrite));
}

}  // namespace

Routes with_onward_guards(const Routes& routes, Context& context) {
  Routes out;
  for (Route route : routes) {
    drop_guarded_pages(route, routes, context.report);
    apply_uri_guards(route, routes, out, context);
    route.kind == Kind::rewrite ? add_rewrite(route, routes, out, context) : out.push_back(route);
  }
  return out;
}

}  // namespace baton::nginx
