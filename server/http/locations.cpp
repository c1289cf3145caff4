#include "server/http/locations.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "server/http/site.hpp"

namespace baton::http {
namespace {

// Browsers take a backslash for a slash, so "/\host" would name another site.
constexpr std::string_view unsafe_in_path = "\\\"<>`";
constexpr std::string_view unsafe_in_query = "\\\"<>`&+;=";

/// Percent-encodes the characters in `unsafe`, and all bytes that are not ASCII.
std::string escaped(std::string_view text, std::string_view unsafe) {
  std::string result;
  for (const char c : text) {
    if (contains(unsafe, c) || !is_ascii(c)) {
      append_hex_byte(result, "%", c);
    } else {
      result += c;
    }
  }
  return result;
}

}  // namespace

std::string folder_location(const Target& target) {
  const std::string_view name = std::string_view(target.path).substr(target.path.rfind('/') + 1);
  return fmt::format("./{}/{}", escaped(as_sent(target, name), unsafe_in_path), target.query);
}

std::string configured_location(std::string_view pattern, const config::Glob& glob,
                                const Target& target) {
  constexpr std::string_view placeholder = "{rest}";
  std::string location;
  for (auto at = pattern.find(placeholder); at != pattern.npos; at = pattern.find(placeholder)) {
    location += pattern.substr(0, at);
    location += escaped(as_sent(target, glob.rest_of(target.path)),
                        contains(location, '?') ? unsafe_in_query : unsafe_in_path);
    pattern.remove_prefix(at + placeholder.size());
  }
  location += pattern;
  // "/{rest}/x" with an empty rest would name the host "x".
  while (location.starts_with("//")) location.erase(0, 1);
  if (target.query.size() <= 1) return location;
  const std::size_t end = std::min(location.find('#'), location.size());
  std::string query(target.query);
  if (location.find('?') < end) query.front() = '&';
  return location.insert(end, query);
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
