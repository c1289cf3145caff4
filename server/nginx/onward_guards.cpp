#include "server/nginx/onward_guards.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "server/nginx/candidates.hpp"
#include "server/nginx/files.hpp"
#include "server/nginx/values.hpp"

namespace baton::nginx {
namespace {

using Kind = Route::Kind;

/// baton serves no path that starts with a dot.
constexpr const char* dead_end = "/.rewritten-twice";

/// The key of each guard, and the value that undoes it.
constexpr auto lifts = std::to_array<std::pair<const char*, const char*>>({
    {"status", "false"},
    {"internal", "false"},
    {"auth", "false"},
    {"allow", "\"all\""},
    {"deny", "[]"},
    {"rate", "\"off\""},
});

/// The tests of $request_uri that nginx may come to after `lookup`, and that `route` has not made.
std::vector<UriGuard> guards_after(const Route& route, const Lookup& lookup,
                                   Candidates& candidates) {
  std::vector<UriGuard> guards;
  if (lookup.kind == Lookup::Kind::in_place) return guards;
  Route seen{.uri_guards = route.uri_guards};
  for (const Shape& shape : candidates.shapes_after(lookup)) {
    for (const Route* other : candidates.of(shape)) {
      // An error page that any client can ask for is no secret.
      if (lookup.kind == Lookup::Kind::error_page && !other->is_internal()) continue;
      std::copy_if(other->uri_guards.begin(), other->uri_guards.end(), std::back_inserter(guards),
                   [&](const UriGuard& guard) { return !seen.has_passed(guard); });
      seen.uri_guards.insert(seen.uri_guards.end(), other->uri_guards.begin(),
                             other->uri_guards.end());
    }
  }
  return guards;
}

/// Keeps the route's requests from going on to the path of `lookup`.
void block(Route& route, const Lookup& lookup, const UriGuard& guard, Report& report) {
  const std::string place = guard.origin->place();
  if (!guard.is_exact) {
    report.stop(*lookup.origin,
                fmt::format("it leads to {}, which needs the path that was asked for", place));
    return remove_lookup(route, lookup, report);
  }
  report.differs(*lookup.origin,
                 fmt::format("A request that passes the test of $request_uri at {} is not sent on, "
                             "even if its new path would have led elsewhere. It gets 403 in place "
                             "of a rewrite.",
                             place));
  if (lookup.kind != Lookup::Kind::rewrite) return remove_lookup(route, lookup, report);
  route.refuse(*guard.origin);
  route.obstacle = nullptr;
  route.origins.push_back(guard.origin);
}

/// Adds the parts of `route` that a test further on would stop, and then the rest of it.
void add_guarded_parts(Route route, Routes& out, Candidates& candidates, Context& context) {
  for (const Lookup& lookup : std::vector(route.lookups)) {
    for (const UriGuard& guard : guards_after(route, lookup, candidates)) {
      context.spend(300);
      if (std::count(route.lookups.begin(), route.lookups.end(), lookup) == 0) break;
      Route part = route;
      if (!part.narrow(guard.asked)) continue;
      const bool is_all = part.match == route.match;
      block(is_all ? route : part, lookup, guard, context.report);
      if (!is_all) add_guarded_parts(std::move(part), out, candidates, context);
    }
  }
  out.push_back(std::move(route));
}

/// The lines that undo the guards which the routes after `rewrite` put on its paths.
std::map<std::string, std::string> lifts_for(const Route& rewrite, Candidates& candidates) {
  const Route& site = *candidates.of({"/"}).back();
  Route open;
  for (const Route* other :
       candidates.of({rewrite.match.known_prefix(), "", rewrite.match.is_exact})) {
    const bool is_guard = other->kind != Kind::answer || other->match.has_headers();
    if (other < &rewrite || other->kind == Kind::rewrite || !is_guard) continue;
    for (const auto& [key, value] : lifts) {
      const Route& source = other->lines.contains(key) ? *other : site;
      if (source.lines.contains(key) && !source.has(key, value)) open.set(key, value);
    }
  }
  // A site that has no route for all paths answers 404.
  if (site.captures || !site.match.covers({"/"})) open.set("status", "false");
  return open.lines;
}

PatternPointer pattern_of(const Shape& shape, Context& context) {
  std::string regex = '^' + regex_escaped(shape.prefix);
  if (shape.is_constant) return context.patterns.compile(regex + '$');
  // Two slashes become one if nothing stands between them.
  if (regex.ends_with('/') && shape.suffix.starts_with('/')) regex.pop_back();
  if (!shape.suffix.empty()) regex += ".*" + regex_escaped(shape.suffix) + '$';
  return context.patterns.compile(regex);
}

/// nginx applies a location's rewrite again and again, so it never sends a file at a path that the
/// rewrite matches. baton would skip it the second time, and comes to this route instead.
Route dead_end_for(Route rewrite, Report& report) {
  report.differs(rewrite.origin(),
                 "baton answers 404 if the new path comes to this rewrite again, where nginx "
                 "applied it once more.");
  rewrite.set("rewrite", toml_string(dead_end));
  return rewrite;
}

/// baton skips a rewrite that it has used, but what that route undoes stays undone. So if a request
/// can come back to it, the guards are undone by a second route, which leaves out the ways back.
void add_open_rewrite(const Route& rewrite, Routes& out, Candidates& candidates, Context& context) {
  Route open = rewrite;
  open.lines = lifts_for(rewrite, candidates);
  std::vector<Shape> ways_back = candidates.ways_back_to(rewrite);
  if (ways_back.empty()) return out.emplace_back(rewrite).lines.merge(open.lines);

  if (const Shape end{dead_end, "", true}; rewrite.match.may_match(end)) ways_back.push_back(end);
  const auto leaves_some = [&](const Shape& shape) {
    context.spend(300);
    return open.match.exclude(pattern_of(shape, context));
  };
  if (!open.lines.empty()) {
    context.report.differs(rewrite.origin(),
                           "If the path that was asked for has the form of the new path, its "
                           "guards hold. nginx rewrote it before it came to them.");
    if (std::all_of(ways_back.begin(), ways_back.end(), leaves_some)) out.push_back(open);
  }
  out.push_back(rewrite);
  if (!rewrite.precedes_locations) out.push_back(dead_end_for(rewrite, context.report));
}

}  // namespace

void apply_uri_guards(Routes& routes, Context& context) {
  const auto has_none = [](const Route& route) { return route.uri_guards.empty(); };
  if (std::all_of(routes.begin(), routes.end(), has_none)) return;
  Candidates candidates(routes, context);
  Routes out;
  for (const Route& route : routes) add_guarded_parts(route, out, candidates, context);
  routes = std::move(out);
}

void lift_guards_under_rewrites(Routes& routes, Context& context) {
  Candidates candidates(routes, context);
  Routes out;
  for (const Route& route : routes) {
    route.kind == Kind::rewrite ? add_open_rewrite(route, out, candidates, context)
                                : out.push_back(route);
  }
  routes = std::move(out);
}

}  // namespace baton::nginx
