#include "server/http/router.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace baton::http {

void Router::begin(const Request& request) {
  request_ = &request;
  last_rules_ = nullptr;
  consulted_.clear();
  evicted_.clear();
}

void Router::reset(std::size_t capacity) {
  by_site_.clear();
  by_routes_.set_capacity(0);
  by_routes_.set_capacity(std::max(capacity, least_capacity));
  evicted_.clear();
  last_rules_ = nullptr;
}

const Rules& Router::rules(const Site& site, std::string_view path) {
  if (site.patterns.size() == 1) return own_rules(site);
  // A file's guards are mostly looked up under the very path that was asked for.
  if (last_rules_ == nullptr || last_serial_ != site.serial || last_path_ != path) {
    ids_.clear();
    site.match(path, ids_);
    mark_unmet(site);
    last_rules_ = &merge(site, {});
    last_serial_ = site.serial;
    last_path_ = path;
  }
  return *last_rules_;
}

const Rules& Router::own_rules(const Site& site) {
  const std::size_t slot = 2 * site.number + (site.ignores_case ? 1 : 0);
  if (by_site_.size() <= slot) by_site_.resize(slot + 1);
  auto& [serial, rules] = by_site_[slot];
  if (serial != site.serial) {
    rules = std::make_shared<const Rules>(site, std::array{0U});
    serial = site.serial;  // Last, since a worker goes on after running out of memory.
  }
  return *rules;
}

const Rules& Router::reply_rules(const Site& site, std::string_view path, std::string_view file,
                                 std::string_view deployed_headers) {
  if (site.patterns.size() == 1 && deployed_headers.empty()) return own_rules(site);
  ids_.clear();
  if (file != path) {
    site.match(file, ids_);
    // A redirect is about requests for its path, and not about the file there.
    std::erase_if(ids_, [&](auto id) { return id != 0 && site.patterns[id].route->diverts(); });
  }
  site.match(path, ids_);
  mark_unmet(site);
  ids_.insert(ids_.end(), consulted_.begin(), consulted_.end());
  return merge(site, deployed_headers);
}

void Router::mark_unmet(const Site& site) {
  if (!site.has_conditions) return;
  for (std::uint32_t& id : ids_) {
    const std::vector<config::Condition>& conditions = site.patterns[id].route->conditions;
    if (conditions.empty()) continue;
    if (std::count(consulted_.begin(), consulted_.end(), id | Rules::unmet) == 0) {
      consulted_.push_back(id | Rules::unmet);
    }
    const auto is_met = [&](const config::Condition& condition) { return holds(condition); };
    if (!std::all_of(conditions.begin(), conditions.end(), is_met)) id |= Rules::unmet;
  }
}

/// A host has many spellings, and a condition must not depend on which one the client chose.
bool Router::holds(const config::Condition& condition) const {
  std::string value = request_ != nullptr ? request_->field(condition.name) : "";
  if (!equals_ignoring_case(condition.name, "host")) {
    return condition.value.matches(value) != condition.is_negated;
  }
  const config::Regex& regex = condition.value.in_any_case();
  const std::string name(host_name(value));
  const std::string port = value.substr(std::min(value.find(':', name.size()), value.size()));
  return (regex.matches(name) || regex.matches(name + port)) != condition.is_negated;
}

const Rules& Router::merge(const Site& site, std::string_view deployed_headers) {
  std::sort(ids_.begin(), ids_.end());
  ids_.erase(std::unique(ids_.begin(), ids_.end()), ids_.end());
  if (ids_.size() <= 1 && deployed_headers.empty()) return own_rules(site);
  const std::array<std::uint64_t, 2> head{site.serial, ids_.size()};
  key_.assign(reinterpret_cast<const char*>(head.data()), sizeof head)
      .append(reinterpret_cast<const char*>(ids_.data()), ids_.size() * sizeof ids_[0])
      .append(deployed_headers);
  if (const auto* known = by_routes_.find(key_)) return **known;
  const auto rules = std::make_shared<const Rules>(site, ids_, deployed_headers);
  // Its fields are built later, in two formats for each media type, so this is an estimate.
  by_routes_.put(key_, rules, sizeof(Rules) + 2 * sizeof(ConfiguredFields) + 6 * key_.size());
  return *rules;
}

}  // namespace baton::http
