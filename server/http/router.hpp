#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "server/http/rules.hpp"

namespace baton::http {

/// Finds the rules for paths. Paths that match the same routes share one Rules, merged once.
/// Each thread needs its own router. It can serve the sites of several configs, one request at a
/// time. References last until trim(), which comes between requests.
class Router {
 public:
  /// With `other_path`, the routes that match either of two names for one thing.
  const Rules& rules(const Site& site, std::string_view path, std::string_view other_path = {});

  /// The site's own settings, before any route.
  const Rules& own_rules(const Site& site);

  /// The guards of the file at `path`, and of the other names that lead to its content: its
  /// uncompressed original, its clean URL and the folder whose index it is.
  /// The result lasts until the next call.
  std::span<const Guard> guards_of_file(const Site& site, std::string_view path);

  /// Whether whoever has passed `passed` may also have the file at `path`.
  bool is_open(const Site& site, std::string_view path, const Guard& passed);

  /// Bounds the memory, for configs whose routes combine in very many ways.
  void trim();

 private:
  GlobSet::Scratch scratch_;
  GlobSet::Ids ids_;
  std::vector<Guard> guards_;
  // For paths that match no route: by the site's number, with its serial.
  std::vector<std::pair<std::uint64_t, std::unique_ptr<Rules>>> by_site_;
  std::unordered_map<std::string, Rules, StringHash, std::equal_to<>> by_routes_;
};

}  // namespace baton::http
