#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "config/config.hpp"
#include "config/glob_set.hpp"

namespace baton::http {

/// A site with its routes compiled. It never changes, so any thread may use it.
class Site {
 public:
  struct Pattern {
    const config::Route* route;
    const config::Glob* glob;
  };

  /// `site` must outlive this.
  Site(const config::Site& site, std::size_t number_in_config, bool ignore_case = false);

  /// Appends the ids of the patterns that match, in no order.
  void match(std::string_view path, config::GlobSet::Ids& ids) const;
  /// The same site as if each route had `ignore_case`, for files on a disk that ignores case.
  const Site& in_any_case() const;

  const config::Site& config;
  std::size_t number;
  std::uint64_t serial;  // No other site of this process has had it, in any config.
  std::size_t counter_slot = 0;
  std::vector<Pattern> patterns;  // In the config's order. A pattern's id is its place here.
  bool ignores_case;
  bool has_conditions = false;
  bool has_guards = false;
  bool has_backends = false;
  bool has_rule_files = false;
  // What any of its routes says about the other names that a file may have.
  bool has_clean_urls = false;
  std::set<std::string_view> index_names;
  std::set<std::string_view> variant_formats;
  /// For each route, what its rate is counted under. Other sites and routes do not change it.
  std::vector<std::uint64_t> rate_ids;
  std::uint16_t https_port = 443;  // For redirect_to_https.

 private:
  bool passes_filters(const config::Route& route, std::string_view path) const;
  const config::Regex& as_matched(const config::Regex& regex) const {
    return ignores_case ? regex.in_any_case() : regex;
  }

  config::GlobSet globs_;
  std::optional<config::GlobSet> caseless_globs_;  // For the path in lower case.
  config::RegexSet regexes_;
  mutable std::once_flag made_in_any_case_;
  mutable std::unique_ptr<Site> in_any_case_;
};

/// The sites of one listener, by name.
class HostTable {
 public:
  /// A name that is taken stays with its first site. `site` must outlive this.
  void add(const Site& site);

  /// `host` is as a client sends it: in any case, perhaps with a port and a final dot.
  /// An exact name wins, then the longest wildcard, then the site without hosts. Null if none.
  const Site* find(std::string_view host) const;

  /// Its certificate serves for unknown names. The table must not be empty.
  const Site& first() const { return *first_; }
  /// The site whose certificate a client gets for the name in its handshake.
  const Site& find_or_first(std::string_view host) const {
    const Site* site = find(host);
    return site != nullptr ? *site : first();
  }

 private:
  const Site* first_ = nullptr;
  // A wildcard's key is its suffix, with the dot.
  std::unordered_map<std::string, const Site*, StringHash, std::equal_to<>> by_name_;
  const Site* catch_all_ = nullptr;
};

/// `host` without its port and final dot.
std::string_view host_name(std::string_view host);

/// Whether a host's name is safe as that of a folder: it is one segment, and is not hidden.
bool is_folder_name(std::string_view name);

}  // namespace baton::http
