#include "server/nginx/route.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace baton::nginx {

bool Route::tries_path(std::string_view text) const {
  return std::ranges::any_of(tries, [&](const Target& each) { return each.text == text; });
}

bool Route::has_passed(const UriGuard& guard) const {
  return std::ranges::count(uri_guards, guard.origin, &UriGuard::origin) > 0;
}

Match Route::paths_of(const Target& target) const {
  if (target.text.starts_with("{path}")) return {.prefix = match.known_prefix()};
  return {target.text.substr(0, target.text.find('{')), !contains(target.text, '{')};
}

bool Route::narrow(const Match& other) {
  Match both = match;
  if (!both.require(other)) return false;
  // An exact path has no regex, and the placeholders need theirs.
  if (captures && both.is_exact && !match.is_exact) return match.require_prefix(both.prefix);
  match = std::move(both);
  return true;
}

void Route::refuse(const Directive& cause, int refusal) {
  *this = {Kind::refusal, origins, &cause, precedes_locations, match};
  status = refusal;
}

void Route::withdraw(const Target& target) {
  if (next == target) next.reset();
  if (kind == Kind::rewrite || (std::erase(tries, target) > 0 && tries.empty())) {
    return refuse(*target.origin);
  }
  std::erase_if(error_pages, [&](const auto& page) { return page.second == target; });
}

std::vector<const Route*> routes_for(const Match& paths, const Routes& routes) {
  std::vector<const Route*> found;
  for (const Route& route : routes) {
    if (!route.match.may_overlap(paths)) continue;
    found.push_back(&route);
    const bool may_be_skipped = route.kind == Route::Kind::rewrite || route.match.is_by_request_uri;
    if (!may_be_skipped && route.match.covers(paths)) break;
  }
  return found;
}

}  // namespace baton::nginx
