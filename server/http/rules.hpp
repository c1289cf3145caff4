#pragma once

#include <array>
#include <forward_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/configured_fields.hpp"
#include "server/http/guard.hpp"
#include "server/http/site.hpp"

namespace baton::http {

/// The images that a variant may stand for by replacing their extension, as a.avif does a.jpg.
constexpr auto replaceable_extensions = std::to_array<std::string_view>(
    {".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif", ".JPG", ".JPEG", ".PNG", ".GIF"});

/// The settings in force for a path: all the routes that match it, merged.
class Rules : public std::enable_shared_from_this<Rules> {
 public:
  /// Marks the id of a pattern that matches the path, but whose conditions do not hold.
  static constexpr std::uint32_t unmet = 1U << 31;

  /// `pattern_ids` are in the config's order. `deployed_headers` is what HeadersFile gave.
  Rules(const Site& site, std::span<const std::uint32_t> pattern_ids,
        std::string_view deployed_headers = {});

  /// Those that apply, in order. The first has the site's own settings.
  std::span<const config::Route* const> routes() const { return routes_; }
  /// Also for a route that a `reset` has dropped.
  bool is_matched_by(const config::Route* route) const {
    return std::ranges::count(matched_, route) > 0;
  }
  bool has_index(std::string_view name) const { return std::ranges::count(index, name) > 0; }
  bool has_variant(std::string_view format) const {
    return std::ranges::count(variants, format) > 0;
  }
  const ConfiguredFields& fields_for(std::string_view media_type) const;
  bool only_forwards() const { return proxy != nullptr && tries.empty(); }
  /// What stands for a backend's media type in fields_for(), which keeps all that it is given.
  std::string_view type_in_routes(std::string_view media_type) const;

  /// Where `path` is below the root.
  std::string_view in_root(std::string_view path) const {
    return config::below_depth(path, mount_depth);
  }
  /// The start of `path` that leads to the root.
  std::string_view mount_of(std::string_view path) const {
    return path.substr(0, path.size() - in_root(path).size());
  }

  config::Root root;               // Its path is empty if no route gives a root.
  std::string_view tenant_folder;  // If any, it follows that path: see config::Route.
  std::size_t mount_depth = 0;     // How many segments of a path lead to the root.
  std::span<const std::string> index;
  std::span<const std::string> variants;
  std::span<const std::string> tries;
  Site::Pattern tries_from{};           // Whose captures they use.
  std::vector<Site::Pattern> rewrites;  // Those whose routes have a `rewrite`, in order.
  bool encoded_slashes = false;
  bool hidden = false;
  bool clean_urls = false;
  bool listing = false;
  bool compress = false;
  bool is_encoded = false;  // By a configured Content-Encoding, so it is not to be encoded again.
  bool spa = false;
  std::string_view spa_page;    // Empty for the app's index.
  std::size_t spa_depth = 0;    // How many segments of a path lead to the app's index.
  std::string_view media_type;  // From a configured Content-Type.
  std::string_view default_type;
  std::string_view access_log;  // Empty for `log.access`.
  std::map<int, std::string_view> error_pages;

  Guards guards;  // On the way to `answer`.
  /// For a file at this path, which has other names. A redirect lifts no guard from it.
  Guards file_guards;
  const config::Answer* answer = nullptr;
  Site::Pattern answer_from{};
  std::uint64_t bandwidth = 0;

  const config::Proxy* proxy = nullptr;
  Site::Pattern proxy_from{};
  std::vector<const config::Header*> proxy_headers;
  Duration proxy_timeout = 60s;
  std::uint64_t max_body = 1024 * 1024 * 1024;

 private:
  void apply(const config::Route& route, const config::Glob& glob);
  void apply_forwarding(const config::Route& route, const config::Glob& glob);
  void add_to_vary(const config::Route& route);
  std::vector<config::Header> merge_headers(std::string_view type) const;

  std::vector<const config::Route*> matched_;
  std::vector<const config::Route*> routes_;
  std::vector<config::Header> deployed_headers_;
  std::vector<std::string_view> condition_names_;
  mutable std::forward_list<std::pair<std::string, ConfiguredFields>> fields_;  // By media type.
};

}  // namespace baton::http
