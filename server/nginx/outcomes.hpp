#pragma once

#include <string>

#include "server/nginx/locations.hpp"
#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

// The ends that requests can come to. Each function returns routes for all the requests of `at`.
namespace baton::nginx {

/// The requests go on to the guards, and then to the files or the backend.
Routes serve(State at, const Locations& locations);
/// `text` is a URL or a body, as for `return`.
Routes answer(const State& at, int status, const std::string& text);
/// Throws Untranslatable.
Routes rewritten(const State& at, const Directive& rewrite);
Routes refusal(const State& at, const Directive& cause, int status = 403);

/// The routes that `translate` gives for a directive. If it cannot, the requests are refused.
template <class Translate>
Routes or_refusal(const State& at, const Directive& directive, const Translate& translate) try {
  return required(directive, translate);
} catch (const Obstacle& obstacle) {
  at.report().stop(*obstacle.directive, obstacle.what());
  return refusal(at, *obstacle.directive);
}

}  // namespace baton::nginx
