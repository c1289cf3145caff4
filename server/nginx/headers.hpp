#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

namespace baton::nginx {

/// Gives a route the headers of `add_header` and `expires`. If they depend on the media type, those
/// for other types than `type` go into overlays.
void add_headers(Route& route, const State& state, const std::string& type, Context& context);

/// If a server has any guard, moves the headers that lack `always` to `guarded_headers`.
void keep_headers_from_refusals(Routes& routes);

/// Gives a route for files what a location's `types` and `charset` say.
void add_media_types(Route& route, const State& state, Context& context);

/// Reads the `types` of the http and server blocks into `context`, and returns the `media_types`.
Headers read_media_types(const Directive& http, Context& context);

/// Whether the variable comes from a `map` of the reply's media type.
bool maps_media_type(const std::string& variable, const Context& context);

/// What must be set over `base` to get `wanted`.
Headers changes_to(const Headers& base, const Headers& wanted, bool is_for_files);
const std::string* find_header(const Headers& headers, std::string_view name);

}  // namespace baton::nginx
