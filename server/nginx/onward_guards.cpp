#include "server/nginx/onward_guards.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "server/nginx/candidates.hpp"
#include "server/nginx/files.hpp"

namespace baton::nginx {
namespace {

using Kind = Route::Kind;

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

bool comes_to(const Route& route, const Shape& shape, Candidates& candidates) {
  const std::vector<const Route*>& routes = candidates.of(shape);
  return std::count(routes.begin(), routes.end(), &route) > 0;
}

PatternPointer pattern_of(const Shape& shape, Context& context) {
  std::string regex = '^' + regex_escaped(shape.prefix);
  if (shape.is_constant) return context.patterns.compile(regex + '$');
  // Two slashes become one if nothing stands between them.
  if (regex.ends_with('/') && shape.suffix.starts_with('/')) regex.pop_back();
  if (!shape.suffix.empty()) regex += ".*" + regex_escaped(shape.suffix) + '$';
  return context.patterns.compile(regex);
}

/// Whether the new path ends as the old one did.
bool keeps_ending(const Route& rewrite) {
  if (!rewrite.captures) return true;
  std::string_view regex = rewrite.captures->text;
  regex.remove_suffix(regex.ends_with('$') ? 1 : 0);
  return regex.ends_with("(.*)") || regex.ends_with("(.+)");
}

/// Whether a path of a shape that may come to `rewrite` does so, judging by some samples.
bool loops(const Route& rewrite, const Shape& shape, Candidates& candidates) {
  if (shape.is_constant || rewrite.match.is_exact) return true;
  const bool leads_inward = !rewrite.match.known_prefix().starts_with(shape.prefix);
  std::vector<std::string> endings{shape.suffix};
  if (shape.suffix.empty() && (leads_inward || keeps_ending(rewrite))) {
    endings.insert(endings.end(), {".html", ".css", ".js"});
    for (const PatternPointer& pattern : rewrite.match.regexes) endings.push_back(pattern->suffix);
  }
  return std::any_of(endings.begin(), endings.end(), [&](const std::string& ending) {
    const Shape sample{shape.prefix + 'a' + ending, "", true};
    return leads_inward ? rewrite.match.may_match(sample) : comes_to(rewrite, sample, candidates);
  });
}

/// nginx applies a location's rewrite again and again, so it never sends a file at a path that the
/// rewrite matches. baton applies it once, and would.
void refuse_loop(Route rewrite, const Shape& shape, Routes& out, Context& context) {
  if (!rewrite.match.require(pattern_of(shape, context))) return;
  context.report.stop(rewrite.origin(), "the new path can come to this rewrite again");
  rewrite.refuse(rewrite.origin());
  out.push_back(std::move(rewrite));
}

/// baton skips a rewrite that it has used, but what that route undoes stays undone. So if a request
/// can come back to it, the guards are undone by a second route, which leaves out the ways back.
void add_open_rewrite(const Route& rewrite, Routes& out, Candidates& candidates, Context& context) {
  Route open = rewrite;
  open.lines = lifts_for(rewrite, candidates);
  bool has_way_back = false;
  bool is_empty = false;
  for (const Shape& shape : candidates.shapes_after(rewrite.lookups.front())) {
    context.spend(300);
    if (!comes_to(rewrite, shape, candidates)) continue;
    if (!rewrite.precedes_locations && loops(rewrite, shape, candidates))
      refuse_loop(rewrite, shape, out, context);
    has_way_back = true;
    const PatternPointer way_back = pattern_of(shape, context);
    is_empty = is_empty || way_back->is_total || !open.match.exclude(way_back);
  }
  if (has_way_back && !open.lines.empty()) {
    context.report.differs(rewrite.origin(),
                           "If the path that was asked for has the form of the new path, its "
                           "guards hold. nginx rewrote it before it came to them.");
    if (!is_empty) out.push_back(open);
  }
  out.push_back(rewrite);
  if (!has_way_back) out.back().lines.merge(open.lines);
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
