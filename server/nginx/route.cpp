#include "server/nginx/route.hpp"

#include <algorithm>

namespace baton::nginx {

bool Route::has(const std::string& key, const std::string& toml) const {
  const auto line = lines.find(key);
  return line != lines.end() && line->second == key + " = " + toml;
}

bool Route::tries_folder() const {
  return std::any_of(tries.begin(), tries.end(), [](auto& path) { return path.ends_with('/'); });
}

bool Route::sends_own_file() const {
  return kind == Kind::files &&
         (tries.empty() || std::count(tries.begin(), tries.end(), "{path}") > 0);
}

bool Route::has_passed(const UriGuard& guard) const {
  return std::any_of(uri_guards.begin(), uri_guards.end(),
                     [&](const UriGuard& own) { return own.origin == guard.origin; });
}

bool Route::has_headers_of(const Route& other) const {
  return headers == other.headers && guarded_headers == other.guarded_headers &&
         overlays == other.overlays;
}

bool Route::narrow(const Match& other) {
  Match both = match;
  if (!both.require(other)) return false;
  // An exact path has no regex, and the placeholders need theirs.
  if (captures && both.is_exact && !match.is_exact) return match.require_prefix(both.prefix);
  match = std::move(both);
  return true;
}

void Route::refuse(const Directive& cause, int status) {
  *this = {Kind::refusal, origins, &cause, precedes_locations, match};
  set("status", std::to_string(status));
}

}  // namespace baton::nginx
