#pragma once

#include <string>
#include <vector>

#include "server/nginx/route.hpp"
#include "server/nginx/templates.hpp"
#include "server/nginx/variables.hpp"

// How a location finds its files: `root`, `alias`, `index`, `try_files` and `error_page`.
namespace baton::nginx {

/// Throws Untranslatable. `directive` is the `root` or `alias` in force, or null.
Root root_of(const Directive* directive, const State& state, Context& context);

void add_index(Route& route, const State& state, Context& context);
void add_error_pages(Route& route, const State& state, Context& context);

/// Gives the route the files that `names` lists, as in a `try_files` without its last argument.
/// They are looked for in the route's own root. Throws Untranslatable.
void add_tries(Route& route, const std::vector<std::string>& names, const Directive& origin,
               const State& state, Context& context);
/// Adds the path to go to if those are missing. Throws Untranslatable.
void add_fallback(Route& route, const Template& path, const Directive& origin, Lookup::Kind kind);
/// Takes the step out of the route, which refuses if it has no other.
void remove_lookup(Route& route, const Lookup& lookup, Report& report);
/// Leaves `try` out where baton's usual search does the same.
void simplify_tries(Route& route, Report& report);

/// Whether a glob can name the path with no escapes.
bool is_plain_path(const std::string& path);

}  // namespace baton::nginx
