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
  /// `pattern_ids` are in ascending order.
  Rules(const Site& site, std::span<const std::uint32_t> pattern_ids);

  bool has_route(const config::Route* route) const;
  const ConfiguredFields& fields_for(std::string_view media_type) const;
  /// Where `path` is below the root.
  std::string_view in_root(std::string_view path) const {
    return config::below_depth(path, mount_depth);
  }

  config::Root root;            // Its path is empty in a site that only redirects.
  std::size_t mount_depth = 0;  // How many segments of a path lead to the root.
  std::span<const std::string> index;
  bool hidden = false;
  bool clean_urls = false;
  bool listing = false;
  bool compress = false;
  bool is_encoded = false;  // By a configured Content-Encoding, so it is not to be encoded again.
  bool spa = false;
  std::string_view spa_page;    // Empty for the app's index.
  std::size_t spa_depth = 0;    // How many segments of a path lead to the app's index.
  std::string_view media_type;  // From a configured Content-Type.
  std::map<int, std::string_view> error_pages;

  Guard guard;
  bool guards_challenges = false;  // Whether a guard was set for /.well-known by name.
  const config::Answer* answer = nullptr;
  const config::Glob* answer_glob = nullptr;
  const config::Route* rate = nullptr;
  std::uint64_t bandwidth = 0;

 private:
  void apply_lookup(const config::Route& route, const config::Glob& glob);
  void apply_access(const config::Route& route, const config::Glob& glob);
  std::vector<config::Header> merge_headers(std::string_view type) const;

  std::vector<const config::Route*> routes_;
  mutable std::deque<std::pair<std::string, ConfiguredFields>> fields_;  // By media type.
};

}  // namespace baton::http
