#include "server/http/locations.hpp"
#include "server/http/rule_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/placeholders.hpp"
#include "core/percent.hpp"
#include "core/text.hpp"

namespace baton::http {
namespace {

// Browsers take a backslash for a slash, so "/\host" would name another site.
constexpr std::string_view unsafe_in_path = "\\\"<>`";
constexpr std::string_view unsafe_in_query = "\\\"<>`&+;=";

/// Percent-encodes the characters in `unsafe`, and all bytes that are not ASCII.
std::string escaped(std::string_view text, std::string_view unsafe) {
  return percent_encoded(text, [&](char c) { return is_ascii(c) && !contains(unsafe, c); });
}

bool ends_after_host(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  return scheme_end != url.npos && url.find('/', scheme_end + 3) == url.size() - 1;
}

}  // namespace

std::string folder_location(std::string_view last_segment, const Target& target) {
  return fmt::format("./{}/{}", escaped(last_segment, unsafe_in_path), target.query);
}

std::string page_location(std::string_view sent_path, const Target& target) {
  const std::string path = encode_path(without_final_slash(target.path));
  // A client would resolve ".." otherwise after "//" or a dot segment.
  const bool is_plain = sent_path.ends_with('/') &&
                        std::ranges::count(sent_path, '/') == std::ranges::count(target.path, '/');
  return (is_plain ? ".." + path.substr(path.rfind('/')) : path) + std::string(target.query);
}

std::string_view capture_of(const Site::Pattern& pattern, std::string_view path,
                            std::string_view name) {
  if (name == "path") return path;
  if (name == "rest") return pattern.glob->rest_of(path);
  const std::optional<config::Regex>& regex = pattern.route->regex;
  return regex ? regex->capture(path, name) : pattern.glob->capture(path, name);
}

bool make_normal(std::string& path) {
  const auto are_slashes = [](char a, char b) { return a == '/' && b == '/'; };
  path.erase(std::unique(path.begin(), path.end(), are_slashes), path.end());
  return path.find("/./") == path.npos && path.find("/../") == path.npos && !path.ends_with("/.") &&
         !path.ends_with("/..");
}

bool expand_path(std::string_view pattern, const Site::Pattern& from, std::string_view asked,
                 std::string_view host, std::string& path) {
  path.clear();
  config::expand(pattern, path, [&](std::string_view name) {
    if (name == "host") path += is_folder_name(host) ? host : "/../";
    if (name != "host") path += capture_of(from, asked, name);
  });
  return make_normal(path);
}

std::string configured_location(std::string_view pattern, const Site::Pattern& from,
                                const Target& target, std::string_view host) {
  std::string location;
  config::expand(pattern, location, [&](std::string_view name) {
    const std::string_view unsafe = contains(location, '?') ? unsafe_in_query : unsafe_in_path;
    if (name == "host") {
      location += escaped(host, unsafe);
    } else if (name == "path") {
      location += '/' + escaped(as_sent(target, std::string_view(target.path).substr(1)), unsafe);
    } else if (name == "rest") {
      location += escaped(as_sent(target, capture_of(from, target.path, name)), unsafe);
    } else {
      std::string_view text = capture_of(from, target.path, name);
      // A slash must follow the host, so a capture that brings its own would double it.
      if (text.starts_with('/') && ends_after_host(location)) text.remove_prefix(1);
      append_captured(location, text, target);
    }
  });
  keep_on_site(location);
  add_query(location, target);
  return location;
}

void append_captured(std::string& url, std::string_view text, const Target& target) {
  const std::string_view kept = contains(url, '?') ? "-._~/" : "-._~/!$&'()*+,;=:@";
  const auto is_kept = [&](char c) { return is_alphanumeric(c) || contains(kept, c); };
  constexpr std::string_view slash = "%2F";
  while (target.has_encoded_slash && text.find(slash) != text.npos) {
    url.append(percent_encoded(text.substr(0, text.find(slash)), is_kept)).append(slash);
    text.remove_prefix(text.find(slash) + slash.size());
  }
  url += percent_encoded(text, is_kept);
}

std::string escaped_url(std::string_view url) {
  return escaped(url, unsafe_in_path);
}

void keep_on_site(std::string& url) {
  while (url.starts_with("//")) url.erase(0, 1);
}

void add_query(std::string& url, const Target& target) {
  if (target.query.size() <= 1) return;
  const std::size_t end = std::min(url.find('#'), url.size());
  std::string query(target.query);
  if (url.find('?') < end) query.front() = '&';
  url.insert(end, query);
}

/// A client that names no port came in by port 80, perhaps through a port mapping. Our own HTTPS
/// port says nothing about the one that it can reach, so it gets the default there too.
std::string https_location(std::string_view host, std::uint16_t https_port, const Target& target) {
  const std::string_view name = host_name(host);
  const bool names_port = host.size() > name.size() && is_digit(host.back());
  const std::string port = names_port && https_port != 443 ? fmt::format(":{}", https_port) : "";
  return fmt::format("https://{}{}{}{}", name, port, target.sent_path, target.query);
}

}  // namespace baton::http
