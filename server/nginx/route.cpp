#include "server/nginx/route.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "server/http/locations.hpp"

namespace baton::nginx {

bool Route::tries_path(std::string_view text) const {
  return std::ranges::any_of(tries, [&](const Target& each) { return each.text == text; });
}

bool Route::has_passed(const UriGuard& guard) const {
  return std::ranges::count(uri_guards, guard.origin, &UriGuard::origin) > 0;
}

Match Route::paths_of(const Target& target) const {
  std::string text = target.text;
  if (const std::size_t at = text.find("{path}"); at != text.npos) {
    text.replace(at, 6, match.known_prefix() + (match.is_exact ? "" : "{rest}"));
  }
  http::make_normal(text);
  return {text.substr(0, text.find('{')), !contains(text, '{')};
}

bool Route::narrow(const Match& other) {
  Match both = match;
  if (!both.require(other)) return false;
  // An exact path has no regex, and the placeholders need theirs.
  if (captures && both.is_exact && !match.is_exact) return match.require_prefix(both.prefix);
  match = std::move(both);
  return true;
}

Search::Search(const Route& route) : index(route.index) {
  for (const Target& target : route.tries) tries.push_back(target.text);
  if (route.tries_index) {
    tries = std::exchange(index, {});
    for (std::string& name : tries) name.insert(0, "{path}");
  }
  if (route.next) tries.push_back(route.next->text);
  if (route.backend) {
    // An entry for the path finds its folder's index too, and would hide the redirect to there.
    if (tries == Names{"{path}", "{path}/"}) tries.pop_back();
    if (route.tries_path("{path}") && !route.tries_path("{path}/")) index.clear();
    return;
  }
  if (tries.size() > 1 && tries.front() == "{path}" && !contains(tries.back(), '{') &&
      tries.back().ends_with(".html")) {
    spa = tries.back();
    tries.pop_back();
  }
  has_clean_urls = !route.needs_try && (tries == Names{"{path}", "{path}.html", "{path}/"} ||
                                        tries == Names{"{path}", "{path}/", "{path}.html"});
  const auto is_folder = [](const Target& target) { return target.text.ends_with('/'); };
  if (has_clean_urls || tries == Names{"{path}", "{path}/"} ||
      (tries.size() == 1 && !spa.empty())) {
    tries.clear();
  } else if (route.tries_path("{path}") && std::ranges::none_of(route.tries, is_folder)) {
    index.clear();  // Without $uri/, nginx never looks for one.
  }
}

}  // namespace baton::nginx
