#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/configured_fields.hpp"
#include "server/http/site.hpp"

namespace baton::http {

/// What stands between a client and a path. Each member is the route that asks for it, or null.
struct Guard {
  const config::Route* allow = nullptr;
  const config::Route* deny = nullptr;
  const config::Route* auth = nullptr;
  const config::Route* refusal = nullptr;  // One that answers with an error status.

  /// Whether whoever has passed `other` has passed this too.
  bool is_within(const Guard& other) const;
  /// This guard less the routes that `other` has too.
  Guard without(const Guard& other) const;
};

/// The settings in force for a path: all the routes that match it, merged.
class Rules {
 public:
  /// Marks the id of a pattern that matches the path, but whose conditions do not hold.
  static constexpr std::uint32_t unmet = 1U << 31;

  /// `pattern_ids` are in the config's order. `deployed_headers` is what HeadersFile gave.
  Rules(const Site& site, std::span<const std::uint32_t> pattern_ids,
        std::string_view deployed_headers = {});

  /// Those that apply, in order. The first has the site's own settings.
  std::span<const config::Route* const> routes() const { return routes_; }
  /// Whether `path` has the extension of one of the variants.
  bool is_variant(std::string_view path) const;
  bool has_route(const config::Route* route) const;
  const ConfiguredFields& fields_for(std::string_view media_type) const;
  /// Where `path` is below the root.
  std::string_view in_root(std::string_view path) const {
    return config::below_depth(path, mount_depth);
  }

  config::Root root;               // Its path is empty in a site that only redirects.
  std::string_view tenant_folder;  // If any, it follows that path: see config::Route.
  std::size_t mount_depth = 0;     // How many segments of a path lead to the root.
  std::span<const std::string> index;
  std::span<const std::string> variants;
  std::span<const std::string> tries;
  Site::Pattern tries_from{};           // Whose captures they use.
  std::vector<Site::Pattern> rewrites;  // Those whose routes have a `rewrite`, in order.
  bool encoded_slashes = false;
  bool hidden = false;
  bool internal = false;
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

  Guard guard;
  /// For a file at this path that is sent under another name, to which `answer` does not apply.
  Guard file_guard;
  bool guards_challenges = false;  // Whether a guard was set for /.well-known by name.
  const config::Answer* answer = nullptr;
  Site::Pattern answer_from{};
  const config::Route* rate = nullptr;
  std::uint64_t bandwidth = 0;

 private:
  void apply_lookup(const config::Route& route, const config::Glob& glob);
  void apply_access(const config::Route& route, const config::Glob& glob);
  void add_deployed_headers(std::string_view lines);
  void add_to_vary(const config::Route& route);
  std::vector<config::Header> merge_headers(std::string_view type) const;

  std::vector<const config::Route*> routes_;
  std::vector<config::Header> deployed_headers_;
  std::vector<std::string_view> condition_names_;
  mutable std::deque<std::pair<std::string, ConfiguredFields>> fields_;  // By media type.
};

}  // namespace baton::http
