#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/http/site.hpp"
#include "server/http/target.hpp"

// The values of Location. Each keeps the request's query, and the client's spelling of the path.
namespace baton::http {

/// For a folder that was asked for without its slash. It is relative, so it also works behind a
/// proxy that strips a prefix.
std::string folder_location(std::string_view last_segment, const Target& target);

/// For a page that was asked for with a final slash. It is relative too, if it can be.
std::string page_location(std::string_view sent_path, const Target& target);

/// What `{name}` stands for in a path that `pattern` matches. Not for {host}.
std::string_view capture_of(const Site::Pattern& pattern, std::string_view path,
                            std::string_view name);

/// For a `redirect` setting, on a route that matched by `from`. `host` is canonical.
std::string configured_location(std::string_view pattern, const Site::Pattern& from,
                                const Target& target, std::string_view host);

/// Appends a part of the target's decoded path, encoded for the part of the URL that `url` ends in.
void append_captured(std::string& url, std::string_view text, const Target& target);
/// Percent-encodes what may not stand in a URL that somebody wrote.
std::string escaped_url(std::string_view url);
/// Makes sure that a path does not start with two slashes, which would name another host.
void keep_on_site(std::string& url);
void add_query(std::string& url, const Target& target);

/// For `redirect_to_https`. `host` is as the client sent it.
std::string https_location(std::string_view host, std::uint16_t https_port, const Target& target);

/// Captured text may bring empty segments, which are dropped, or dot segments, which are refused.
bool make_normal(std::string& path);

/// Sets `path` to a `try` or `rewrite` with its placeholders filled in. False if that is no path.
bool expand_path(std::string_view pattern, const Site::Pattern& from, std::string_view asked,
                 std::string_view host, std::string& path);

}  // namespace baton::http
