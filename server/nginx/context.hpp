#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "config/media_types.hpp"
#include "server/nginx/match.hpp"
#include "server/nginx/report.hpp"
#include "server/nginx/values.hpp"

namespace baton::nginx {

/// A `map` block.
struct Map {
  struct Entry {
    std::string regex;
    bool ignores_case = false;
    std::string value;
    std::string key;                  // Unless the regex was written as one.
    const Directive* line = nullptr;  // Of such a key.
  };

  std::string source;
  std::vector<Entry> entries;  // In the order in which nginx tries them.
  std::string fallback;
  bool is_complete = true;  // False if it has wildcards, or an include that could not be read.
};

/// What all servers of one import share.
struct Context {
  static constexpr std::size_t max_cases = 200'000;

  Report& report;
  std::string folder;  // That of nginx.conf.
  /// nginx's own is text/plain, but the http block round a server file nearly always sets this one.
  std::string default_type = "application/octet-stream";
  Patterns patterns;
  std::map<std::string, Map> maps;                            // By variable.
  std::map<std::string, std::set<const Directive*>> readers;  // The blocks that read each variable.
  std::map<std::string, const Directive*> upstreams;
  std::map<std::string, const Directive*> rate_zones;
  std::map<std::string, const Directive*> rate_zone_users;  // The first `limit_req` of each zone.
  config::MediaTypes media_types;                           // baton's, with what the config adds.
  std::map<std::string, std::string> nginx_types;  // nginx's name for each type of baton's.
  Names trusted_proxies;
  std::string access_log = "stdout";
  std::size_t cases = 0;  // Of the server in hand.

  /// Conditions, maps, locations and sample paths multiply, so each combination is counted.
  void count_case(std::size_t size = 1) {
    if ((cases += size) > max_cases) throw ImportError("a server has too many cases to translate");
  }
};

}  // namespace baton::nginx
