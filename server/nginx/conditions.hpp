#pragma once

#include <vector>

#include "server/nginx/variables.hpp"

namespace baton::nginx {

/// The words of an `if`, without their parentheses.
Names condition_of(const Directive& block);

/// Whether it is `if (!-e $request_filename)` or the same with `!-f`.
bool tests_for_missing_file(const Directive& block);

/// The cases of `state` in which the condition of an `if` holds. Throws Untranslatable.
std::vector<State> cases_of_if(const Directive& block, const State& state);

}  // namespace baton::nginx
