#include "server/http/router.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "server/http/coding.hpp"

namespace baton::http {
namespace {

bool passes_filters(const config::Route& route, std::string_view path) {
  const auto matches = [&](const config::Regex& regex) { return regex.matches(path); };
  return std::all_of(route.only.begin(), route.only.end(), matches) &&
         std::none_of(route.except.begin(), route.except.end(), matches);
}

}  // namespace

const Rules& Router::rules(const Site& site, std::string_view path, std::string_view other_path,
                           std::string_view deployed_headers) {
  if (site.patterns.size() == 1 && deployed_headers.empty()) return own_rules(site);
  if (!other_path.empty() || !deployed_headers.empty()) {
    return find_rules(site, path, other_path, deployed_headers);
  }
  // A file's guards are mostly looked up under the very path that was asked for.
  if (last_rules_ == nullptr || last_serial_ != site.serial || last_path_ != path) {
    last_rules_ = &find_rules(site, path, {}, {});
    last_serial_ = site.serial;
    last_path_ = path;
  }
  return *last_rules_;
}

const Rules& Router::find_rules(const Site& site, std::string_view path,
                                std::string_view other_path, std::string_view deployed_headers) {
  ids_.clear();
  match(site, path);
  if (!other_path.empty() && other_path != path) {
    const std::ptrdiff_t known = std::ssize(ids_);
    match(site, other_path);
    const auto is_passed_by = [&](auto id) { return site.patterns[id].route->only_answers(); };
    ids_.erase(std::remove_if(ids_.begin() + known, ids_.end(), is_passed_by), ids_.end());
  }
  if (ids_.size() <= 1 && deployed_headers.empty()) return own_rules(site);
  std::sort(ids_.begin(), ids_.end());
  for (std::uint32_t& id : ids_) {
    if (site.has_conditions && !meets_conditions(*site.patterns[id].route)) id |= Rules::unmet;
  }
  const std::array<std::uint64_t, 2> head{site.serial, ids_.size()};
  key_.assign(reinterpret_cast<const char*>(head.data()), sizeof head)
      .append(reinterpret_cast<const char*>(ids_.data()), ids_.size() * sizeof ids_[0])
      .append(deployed_headers);
  const auto [entry, is_new] = by_routes_.try_emplace(key_, site, ids_, deployed_headers);
  if (is_new) keys_size_ += key_.size();
  return entry->second;
}

void Router::match(const Site& site, std::string_view path) {
  const std::ptrdiff_t known = std::ssize(ids_);
  site.globs.match(path, scratch_, ids_);
  if (!site.regexes.empty()) site.regexes.match(path, regex_scratch_, ids_);
  if (site.has_caseless_globs) {
    lower_path_.resize(path.size());
    std::transform(path.begin(), path.end(), lower_path_.begin(), to_lower);
    site.caseless_globs.match(lower_path_, scratch_, ids_);
  }
  if (!site.has_filters) return;
  const auto fails = [&](std::uint32_t id) {
    return !passes_filters(*site.patterns[id].route, path);
  };
  ids_.erase(std::remove_if(ids_.begin() + known, ids_.end(), fails), ids_.end());
}

bool Router::meets_conditions(const config::Route& route) const {
  return std::all_of(route.conditions.begin(), route.conditions.end(), [&](const auto& condition) {
    return condition.value.matches(request_ != nullptr ? request_->field(condition.name) : "") !=
           condition.is_negated;
  });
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
  guards_.assign(1, own.file_guard);
  const auto add_name = [&](std::string_view name) {
    Guard guard = rules(site, name).guard;
    // A route that matches the file itself has had its say, and may have been lifted on purpose.
    for (const config::Route** route : {&guard.allow, &guard.deny, &guard.auth, &guard.refusal}) {
      if (own.has_route(*route)) *route = nullptr;
    }
    guards_.push_back(guard);
  };
  for (const Coding coding : codings) {
    if (!path.ends_with(extension_of(coding))) continue;
    add_name(path = path.substr(0, path.rfind('.')));
    break;
  }
  if (own.is_variant(path)) add_name(path.substr(0, path.rfind('.')));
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

void Router::begin(const Request& request) {
  request_ = &request;
  last_rules_ = nullptr;
  // Routes, and the headers of rule files, can combine in very many ways.
  constexpr std::size_t max_combinations = 8192;
  constexpr std::size_t max_keys_size = 2 * 1024 * 1024;
  if (by_routes_.size() <= max_combinations && keys_size_ <= max_keys_size) return;
  by_routes_.clear();
  keys_size_ = 0;
}

}  // namespace baton::http
