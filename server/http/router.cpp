#include "server/http/router.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "server/http/coding.hpp"

namespace baton::http {

const Rules& Router::rules(const Site& site, std::string_view path, std::string_view other_path) {
  if (site.patterns.size() == 1) return own_rules(site);
  ids_.clear();
  site.globs.match(path, scratch_, ids_);
  if (!other_path.empty() && other_path != path) site.globs.match(other_path, scratch_, ids_);
  if (ids_.size() <= 1) return own_rules(site);
  std::sort(ids_.begin(), ids_.end());
  const std::size_t pattern_count = ids_.size();
  for (const int shift : {0, 32}) ids_.push_back(static_cast<std::uint32_t>(site.serial >> shift));
  const std::string_view key(reinterpret_cast<const char*>(ids_.data()),
                             ids_.size() * sizeof ids_[0]);
  if (const auto found = by_routes_.find(key); found != by_routes_.end()) return found->second;
  const auto patterns = std::span(ids_).first(pattern_count);
  return by_routes_.try_emplace(std::string(key), site, patterns).first->second;
}

const Rules& Router::own_rules(const Site& site) {
  if (by_site_.size() <= site.number) by_site_.resize(site.number + 1);
  auto& [serial, rules] = by_site_[site.number];
  if (std::exchange(serial, site.serial) != site.serial)
    rules = std::make_unique<Rules>(site, std::array{0U});
  return *rules;
}

std::span<const Guard> Router::guards_of_file(const Site& site, std::string_view path) {
  if (!site.has_guards) return {};
  const Rules& own = rules(site, path);
  guards_.assign(1, own.guard);
  const auto add_name = [&](std::string_view name) {
    Guard guard = rules(site, name).guard;
    // A route that matches the file itself has had its say, and may have been lifted on purpose.
    for (const config::Route** route : {&guard.allow, &guard.auth, &guard.refusal}) {
      if (own.has_route(*route)) *route = nullptr;
    }
    guards_.push_back(guard);
  };
  for (const Coding coding : codings) {
    if (!path.ends_with(extension_of(coding))) continue;
    add_name(path = path.substr(0, path.rfind('.')));
    break;
  }
  if (own.clean_urls && path.ends_with(".html")) add_name(path.substr(0, path.rfind('.')));
  const std::size_t slash = path.rfind('/');
  if (std::count(own.index.begin(), own.index.end(), path.substr(slash + 1)) > 0) {
    add_name(path.substr(0, slash + 1));
    if (slash > 0) add_name(path.substr(0, slash));
  }
  return guards_;
}

bool Router::is_open(const Site& site, std::string_view path, const Guard& passed) {
  const std::span<const Guard> guards = guards_of_file(site, path);
  return std::all_of(guards.begin(), guards.end(),
                     [&](const Guard& guard) { return guard.is_within(passed); });
}

void Router::trim() {
  constexpr std::size_t max_combinations = 8192;
  if (by_routes_.size() > max_combinations) by_routes_.clear();
}

}  // namespace baton::http
