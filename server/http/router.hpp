#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "server/http/request.hpp"
#include "server/http/rules.hpp"

namespace baton::http {

/// Finds the rules for paths. Paths that match the same routes share one Rules, merged once.
/// Each thread needs its own router. It can serve the sites of several configs, one request at a
/// time. References last until begin().
class Router {
 public:
  /// With `other_path`, the routes that match either of two names for one thing.
  /// `deployed_headers` is what HeadersFile gave for the request.
  const Rules& rules(const Site& site, std::string_view path, std::string_view other_path = {},
                     std::string_view deployed_headers = {});

  /// The site's own settings, before any route.
  const Rules& own_rules(const Site& site);

  /// The guards of the file at `path`, and of the other names that lead to its content: its
  /// uncompressed original, its image, its clean URL and the folder whose index it is.
  /// The result lasts until the next call.
  std::span<const Guard> guards_of_file(const Site& site, std::string_view path);

  /// Whether whoever has passed `passed` may also have the file at `path`.
  bool is_open(const Site& site, std::string_view path, const Guard& passed);

  /// Routes' conditions are about `request` from now on. Before the first call, they are about one
  /// with no fields.
  void begin(const Request& request);

 private:
  const Rules& find_rules(const Site& site, std::string_view path, std::string_view other_path,
                          std::string_view deployed_headers);
  void match(const Site& site, std::string_view path);
  bool meets_conditions(const config::Route& route) const;

  const Request* request_ = nullptr;
  const Rules* last_rules_ = nullptr;
  std::uint64_t last_serial_ = 0;
  std::string last_path_;
  std::string key_;
  std::string lower_path_;
  std::vector<int> regex_scratch_;
  std::size_t keys_size_ = 0;
  GlobSet::Scratch scratch_;
  GlobSet::Ids ids_;
  std::vector<Guard> guards_;
  // For paths that match no route: by the site's number, with its serial.
  std::vector<std::pair<std::uint64_t, std::unique_ptr<Rules>>> by_site_;
  std::unordered_map<std::string, Rules, StringHash, std::equal_to<>> by_routes_;
};

}  // namespace baton::http
