#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "config/glob.hpp"
#include "server/http/target.hpp"

// The values of Location. Each keeps the request's query, and the client's spelling of the path.
namespace baton::http {

/// For a folder that was asked for without its slash. It is relative, so it also works behind a
/// proxy that strips a prefix.
std::string folder_location(const Target& target);

/// For a `redirect` setting, on a route that matched by `glob`.
std::string configured_location(std::string_view pattern, const config::Glob& glob,
                                const Target& target);

/// For `redirect_to_https`. `host` is as the client sent it.
std::string https_location(std::string_view host, std::uint16_t https_port, const Target& target);

}  // namespace baton::http
