#pragma once

#include <string>
#include <string_view>

#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

namespace baton::nginx {

/// Gives a route the headers of `add_header` and `expires`. If they depend on the media type, those
/// for other types than `type` go into overlays.
void add_headers(Route& route, const State& state, const std::string& type);
/// Gives a route for files what `default_type`, `charset` and a location's `types` say.
void add_media_types(Route& route, const State& state);
std::string default_type_of(const State& state);
/// Reads the `types` of the http and server blocks into `context`, and returns `media_types`.
Node read_media_types(const Directive& http, Context& context);
/// Whether the name ends as those of a site's files commonly do.
bool has_usual_extension(std::string_view name);

/// What must be set over `base` to get `wanted`.
Headers changes_to(const Headers& base, const Headers& wanted, bool is_for_files);
const Header* find_header(const Headers& headers, std::string_view name);

}  // namespace baton::nginx
