#pragma once

#include <set>
#include <string>

#include "server/nginx/locations.hpp"
#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

// The ends that requests can come to. Each function returns routes for all the requests of `at`.
namespace baton::nginx {

/// How far some requests have come in a server.
struct Progress : State {
  Directives origins;
  bool is_in_location = false;
  const Directive* rewritten_by = nullptr;  // A `rewrite ... break`, which has changed $uri.
  const Directive* if_missing = nullptr;    // An `if (!-e $request_filename)`.
  std::set<std::string> own_variables;      // Those that were set for just these requests.
  std::vector<UriGuard> uri_guards;
};

/// The requests go on to the guards and the files.
Routes serve(Progress at, const Locations& locations);
/// `text` is a URL or a body, as for `return`.
Routes answer(const Progress& at, const Directive& origin, int status, const std::string& text);
Route rewritten(const Progress& at, const Directive& rewrite);
Route refusal(const Progress& at, const Directive& cause, int status = 403);

}  // namespace baton::nginx
