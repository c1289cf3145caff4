#include "server/http/site.hpp"

#include <algorithm>
#include <array>
#include <atomic>

namespace baton::http {
namespace {

std::atomic<std::uint64_t> last_serial = 0;

/// No two sites have the same name on the same address.
std::string identity_of(const config::Site& site) {
  if (site.listen.empty()) return site.name();
  return site.name() + ' ' + site.listen.front().addresses.front().text() + ' ';
}

}  // namespace

Site::Site(const config::Site& site, std::size_t number_in_config, bool ignore_case)
    : config(site), number(number_in_config), serial(++last_serial), ignores_case(ignore_case) {
  const std::string identity = identity_of(site);
  std::vector<config::RegexSet::Member> expressions;
  for (const config::Route& route : site.routes) {
    has_guards = has_guards || route.can_refuse();
    has_backends = has_backends || route.forwards();
    has_conditions = has_conditions || !route.conditions.empty();
    has_rule_files = has_rule_files || route.rule_files;
    has_clean_urls = has_clean_urls || route.clean_urls.value_or(false);
    if (route.index) index_names.insert(route.index->begin(), route.index->end());
    if (route.variants) variant_formats.insert(route.variants->begin(), route.variants->end());
    rate_ids.push_back(route.rate ? StringHash()(identity + route.label) : 0);
    for (const config::Glob& glob : route.paths) {
      const auto id = static_cast<std::uint32_t>(patterns.size());
      patterns.push_back({&route, &glob});
      if (route.regex) {
        expressions.push_back({&as_matched(*route.regex), id});
      } else if (glob.ignores_case() || ignores_case) {
        (caseless_globs_ ? *caseless_globs_ : caseless_globs_.emplace())
            .add(glob.in_any_case(), id);
      } else {
        globs_.add(glob, id);
      }
    }
  }
  regexes_ = config::RegexSet(std::move(expressions));
}

void Site::match(std::string_view path, config::GlobSet::Ids& ids) const {
  const std::ptrdiff_t known = std::ssize(ids);
  globs_.match(path, ids);
  if (!regexes_.empty()) regexes_.match(path, ids);
  if (caseless_globs_) {
    thread_local std::string lower;
    for (char& c : lower = path) c = to_lower(c);
    caseless_globs_->match(lower, ids);
  }
  const auto fails = [&](std::uint32_t id) { return !passes_filters(*patterns[id].route, path); };
  ids.erase(std::remove_if(ids.begin() + known, ids.end(), fails), ids.end());
}

bool Site::passes_filters(const config::Route& route, std::string_view path) const {
  const auto matches = [&](const config::Regex& regex) { return as_matched(regex).matches(path); };
  return std::all_of(route.only.begin(), route.only.end(), matches) &&
         std::none_of(route.except.begin(), route.except.end(), matches);
}

const Site& Site::in_any_case() const {
  std::call_once(made_in_any_case_,
                 [this] { in_any_case_ = std::make_unique<Site>(config, number, true); });
  return *in_any_case_;
}

void HostTable::add(const Site& site) {
  if (first_ == nullptr) first_ = &site;
  if (site.config.hosts.empty() && catch_all_ == nullptr) catch_all_ = &site;
  for (const config::Host& host : site.config.hosts) {
    by_name_.try_emplace(host.name.substr(host.name.starts_with('*') ? 1 : 0), &site);
  }
}

const Site* HostTable::find(std::string_view host) const {
  if (by_name_.empty()) return catch_all_;
  host = host_name(host);
  std::array<char, 255> lower;  // The longest that DNS allows.
  if (host.size() > lower.size() || host.starts_with('.')) return catch_all_;
  std::transform(host.begin(), host.end(), lower.begin(), to_lower);
  for (std::string_view name(lower.data(), host.size()); !name.empty();
       name.remove_prefix(std::min(name.find('.', 1), name.size()))) {
    if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  }
  return catch_all_;
}

std::string_view host_name(std::string_view host) {
  host = host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
  return host.ends_with('.') ? host.substr(0, host.size() - 1) : host;
}

bool is_folder_name(std::string_view name) {
  return !name.empty() && !name.starts_with('.') &&
         std::all_of(name.begin(), name.end(), is_host_character);
}

}  // namespace baton::http
