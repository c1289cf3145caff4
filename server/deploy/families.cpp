#include "server/deploy/families.hpp"

#include <fmt/core.h>

#include "config/media_types.hpp"
#include "config/regex.hpp"
#include "core/text.hpp"
#include "server/files/compress.hpp"
#include "server/http/release_format.hpp"

namespace baton::deploy {
namespace {

/// The text before and after the part that changes. Rollup's hash has 8 characters, hyphens too.
config::Regex name_with(std::string_view start, std::string_view changing) {
  return config::Regex(
      fmt::format(R"(^({}){}((?:\.(?:min|chunk|bundle|module|esm))*\.\w+)$)", start, changing));
}

std::string with_wildcard(std::string_view name) {
  static const std::array shapes{name_with(".*?[-_.@]", R"(v?\d{1,4}(?:\.\d{1,4})+)"),
                                 name_with(".*?[-.]|", R"([\w-]{8})"),
                                 name_with(".*?[-.]|", R"(\w+)")};
  for (const config::Regex& shape : shapes) {
    if (shape.matches(name))
      return fmt::format("{}*{}", shape.capture(name, "1"), shape.capture(name, "2"));
  }
  return "*";
}

}  // namespace

std::string family_of(std::string_view path) {
  std::string family(path.substr(0, path.rfind('/') + 1));
  // Other characters have a meaning in a URL pattern, or more than one spelling in a URL.
  for (const char c : with_wildcard(path.substr(family.size()))) {
    const bool is_plain = is_alphanumeric(c) || contains("._-", c);
    if (is_plain || !family.ends_with('*')) family += is_plain ? c : '*';
  }
  return family;
}

bool gets_forms(std::string_view path, std::uint64_t size) {
  static const config::MediaTypes types;
  return size >= files::min_size_to_compress && size <= http::max_size_with_forms &&
         config::is_compressible(types.of(path)) && !config::is_svgz(path, types.of(path));
}

Families::Families(const Release& release, const Immutables& immutables) {
  for (const auto& [path, reason] : immutables) {
    const std::uint64_t size = release.size_of(path);
    if (gets_forms(path, size)) members_[family_of(path)].emplace(size, path);
  }
}

/// The pattern is relative, so it also works where the site is served below a prefix.
std::string Families::announcement_of(const std::string& path, std::uint64_t size) const {
  if (!gets_forms(path, size)) return {};
  const std::string family = family_of(path);
  return fmt::format(R"(match="{}{}")", is_largest(path) ? "./" : "",
                     family.substr(family.rfind('/') + 1));
}

bool Families::is_largest(const std::string& path) const {
  const auto family = members_.find(family_of(path));
  return family != members_.end() && family->second.rbegin()->second == path;
}

std::string Families::successor_of(const std::string& path, std::uint64_t size) const {
  const auto family = members_.find(family_of(path));
  if (family == members_.end() || !gets_forms(path, size)) return {};
  const auto larger = family->second.lower_bound(size);
  if (larger == family->second.begin()) return larger->second;
  const auto smaller = std::prev(larger);
  const bool is_nearer =
      larger != family->second.end() && larger->first - size < size - smaller->first;
  return (is_nearer ? larger : smaller)->second;
}

}  // namespace baton::deploy
