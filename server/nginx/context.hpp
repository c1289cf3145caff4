#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/media_types.hpp"
#include "server/nginx/match.hpp"
#include "server/nginx/report.hpp"
#include "server/nginx/syntax.hpp"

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
  bool is_complete = true;  // False if an include in it could not be read.
};

/// What all servers of one import share.
struct Context {
  Report& report;
  std::string folder;  // That of nginx.conf.
  Patterns patterns;
  std::map<std::string, Map> maps;  // By variable.
  std::map<std::string, const Directive*> rate_zones;
  std::map<std::string, const Directive*> rate_zone_users;  // The first `limit_req` of each zone.
  config::MediaTypes media_types;                           // baton's, with what the config adds.
  std::map<std::string, std::string> nginx_types;  // nginx's name for each type of baton's.
  std::vector<std::string> trusted_proxies;
  std::string access_log = "stdout";
  std::size_t work_left = 40'000'000;

  /// Conditions, maps, names and locations multiply, so each loop over them counts its work.
  void spend(std::size_t work) {
    if (work > work_left) {
      throw ImportError("this config has too many cases to translate; import one server at a time");
    }
    work_left -= work;
  }
};

}  // namespace baton::nginx
