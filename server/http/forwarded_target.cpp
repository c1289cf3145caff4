#include "server/http/forwarded_target.hpp"

#include <algorithm>

#include "core/character_set.hpp"
#include "core/text.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

std::string split_at_every_slash(std::string path) {
  std::ranges::replace(path, '\\', '/');
  std::string split;
  for (std::string_view rest = path; !rest.empty();) {
    const bool is_slash = rest.starts_with("%2F");
    split += is_slash ? '/' : rest.front();
    rest.remove_prefix(is_slash ? 3 : 1);
  }
  return split;
}

std::string without_parameters(std::string_view path) {
  std::string plain;
  while (!path.empty()) {
    plain += take_until(path, ';');
    path.remove_prefix(std::min(path.find('/'), path.size()));
  }
  return plain;
}

}  // namespace

std::optional<std::vector<std::string>> other_readings(const Target& target) {
  const std::string& path = target.path;
  std::vector<std::string> readings;
  if (!target.has_encoded_slash && !contains(path, ';') && !contains(path, '\\')) return readings;
  readings = {split_at_every_slash(path), without_parameters(path),
              without_parameters(split_at_every_slash(path)),
              split_at_every_slash(without_parameters(path))};
  if (!std::ranges::all_of(readings, make_normal)) return std::nullopt;
  return readings;
}

std::string forwarded_target(const Inquiry& inquiry, const Rules& rules) {
  const Target& target = inquiry.target;
  const std::string_view pattern = rules.proxy->target;
  static constexpr CharacterSet plain(is_alphanumeric, "/._-");
  if (pattern.empty() && target.sent_path == target.path && plain.has_all(target.path)) {
    return target.path + std::string(target.query);
  }
  const std::string url = configured_location(pattern.empty() ? "{path}" : pattern,
                                              rules.proxy_from, target, inquiry.origin.host);
  std::string path = url.substr(0, url.find('?'));
  const std::string query = url.substr(path.size());
  return make_normal(path) ? path + query : "";
}

}  // namespace baton::http
