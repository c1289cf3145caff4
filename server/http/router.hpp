#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/cache.hpp"
#include "server/http/request.hpp"
#include "server/http/rules.hpp"

namespace baton::http {

/// Finds the rules for paths. Paths that match the same routes share one Rules, merged once.
/// Each thread needs its own router. It can serve the sites of several configs, one request at a
/// time. References last until begin().
class Router {
 public:
  /// Frees what it has merged, and from now on keeps about `capacity` bytes of that.
  void reset(std::size_t capacity);

  /// Routes' conditions are about `request` from now on. Before the first call, they are about one
  /// with no fields.
  void begin(const Request& request);

  const Rules& rules(const Site& site, std::string_view path);
  /// The site's own settings, before any route.
  const Rules& own_rules(const Site& site);
  /// For the reply that sends `file` in answer to `path`: the routes of both, and in Vary every
  /// condition that was looked at since begin(). `deployed_headers` is what HeadersFile gave.
  const Rules& reply_rules(const Site& site, std::string_view path, std::string_view file,
                           std::string_view deployed_headers);

 private:
  static constexpr std::size_t least_capacity = 256 * 1024;

  void mark_unmet(const Site& site);
  bool holds(const config::Condition& condition) const;
  const Rules& merge(const Site& site, std::string_view deployed_headers);

  const Request* request_ = nullptr;
  const Rules* last_rules_ = nullptr;
  std::uint64_t last_serial_ = 0;
  std::string last_path_;
  std::string key_;
  config::GlobSet::Ids ids_;
  config::GlobSet::Ids consulted_;  // The patterns with conditions, each marked as unmet.
  // For paths that match no route: by the site's number, with its serial.
  std::vector<std::pair<std::uint64_t, std::shared_ptr<const Rules>>> by_site_;
  // Routes, and the headers of rule files, can combine in very many ways.
  std::vector<std::shared_ptr<const Rules>> evicted_;  // The request in hand may still use these.
  Cache<std::shared_ptr<const Rules>> by_routes_{
      least_capacity,
      [this](const std::shared_ptr<const Rules>& rules) { evicted_.push_back(rules); }};
};

}  // namespace baton::http
