#pragma once

#include <string>

#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

// Where a location finds its files, and the paths and URLs that it sends requests on to.
namespace baton::nginx {

/// Gives the route the `root` or `alias` in force. Throws Obstacle.
void add_root(Route& route, const State& state);
void add_index(Route& route, const State& state);
void add_error_pages(Route& route, const State& state);

/// These throw Untranslatable, and give the route the regex that their placeholders need.
std::string url_for(Route& route, const Text& text, const State& state);
/// A query is left out, since it does not choose the file.
Target path_for(Route& route, const Text& text, const Directive& origin, const State& state);
/// Adds a name as `try_files` lists it.
void add_try(Route& route, const std::string& name, const Directive& origin, const State& state);

/// Whether a glob can name the path with no escapes.
bool is_plain_path(const std::string& path);

}  // namespace baton::nginx
