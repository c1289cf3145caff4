#include "server/http/rules.hpp"

#include <algorithm>

#include "server/http/header_list.hpp"

namespace baton::http {
namespace {

bool matches_type(std::string_view pattern, std::string_view media_type) {
  const std::string essence = lower_case(trim(take_until(media_type, ';')));
  return pattern.ends_with('/') ? essence.starts_with(pattern) : essence == pattern;
}

bool applies_to(const config::Route& route, std::string_view media_type) {
  const auto matches = [&](const std::string& type) { return matches_type(type, media_type); };
  return route.types.empty() || std::ranges::any_of(route.types, matches);
}

/// A route's guard replaces the earlier one of its kind, but `deny` lists add up.
void merge_guards(const config::Route& route, bool may_lift, Guards& guards) {
  using Kind = Guard::Kind;
  const auto set = [&](Kind kind, bool replaces, bool is_on) {
    if (replaces && may_lift) std::erase_if(guards, [&](auto& each) { return each.kind == kind; });
    if (is_on) guards.push_back({kind, &route});
  };
  set(Kind::deny, route.deny && !route.has_deny_list(), route.has_deny_list());
  set(Kind::allow, route.allow.has_value(), route.has_allow_list());
  set(Kind::rate, route.rate.has_value(), route.rate && route.rate->requests > 0);
  set(Kind::password, route.auth.has_value(), route.has_password());
  set(Kind::internal, route.internal.has_value(), route.internal.value_or(false));
  set(Kind::answer, route.answer.has_value(),
      route.answer && (route.answer->status >= 400 || (route.diverts_some() && !may_lift)));
}

/// `routes` are those that apply, the site's own first, before any `reset` has dropped some.
Guards guards_of(std::span<const config::Route* const> routes, bool is_for_file) {
  Guards guards;
  for (const config::Route* route : routes) {
    const bool may_lift = !is_for_file || !route->diverts();
    if (route->reset && may_lift) guards = guards_of(routes.first(1), is_for_file);
    merge_guards(*route, may_lift, guards);
  }
  return guards;
}

}  // namespace

Rules::Rules(const Site& site, std::span<const std::uint32_t> pattern_ids,
             std::string_view deployed_headers)
    : deployed_headers_(merge_deployed_headers(deployed_headers)) {
  media_type = value_of(deployed_headers_, "content-type");
  const config::Route* last_reset = nullptr;
  for (const std::uint32_t id : pattern_ids) {
    const config::Route* route = site.patterns[id & ~unmet].route;
    add_to_vary(*route);
    if ((id & unmet) != 0 || (!matched_.empty() && matched_.back() == route)) continue;
    matched_.push_back(route);
    if (route->reset) last_reset = route;
  }
  for (const std::uint32_t id : pattern_ids) {
    if ((id & unmet) != 0) continue;
    const auto [route, glob] = site.patterns[id];
    if ((!routes_.empty() && routes_.back() == route) ||
        (id != 0 && last_reset != nullptr && route < last_reset))
      continue;
    routes_.push_back(route);
    apply(*route, *glob);
  }
  is_encoded = !value_of(merge_headers({}), "content-encoding").empty();
  guards = guards_of(matched_, false);
  file_guards = guards_of(matched_, true);
}

void Rules::add_to_vary(const config::Route& route) {
  for (const config::Condition& condition : route.conditions) {
    const auto is_same = [&](auto name) { return equals_ignoring_case(name, condition.name); };
    if (std::none_of(condition_names_.begin(), condition_names_.end(), is_same)) {
      condition_names_.emplace_back(condition.name);
    }
  }
}

void Rules::apply(const config::Route& route, const config::Glob& glob) {
  if (route.root) {
    root.path = *route.root;
    tenant_folder = route.tenant_folder;
    mount_depth = spa_depth = glob.base_depth();
    proxy = nullptr;
  }
  // Below a site that only redirects, a route with a root or a backend is there to serve it.
  if ((route.root || route.forwards()) && answer != nullptr && !answer->redirect.empty() &&
      !answer_from.route->diverts_some()) {
    answer = nullptr;
  }
  if (route.forwarding) apply_forwarding(route, glob);
  if (route.answer) {
    answer = route.answer->status != 0 ? &*route.answer : nullptr;
    answer_from = {&route, &glob};
  }
  if (route.index) index = *route.index;
  if (route.variants) variants = *route.variants;
  if (route.default_type) default_type = *route.default_type;
  if (route.access_log) access_log = *route.access_log;
  if (route.tries) {
    tries = *route.tries;
    tries_from = {&route, &glob};
  }
  if (!route.rewrite.empty()) rewrites.push_back({&route, &glob});
  if (route.spa) {
    spa = route.spa->enabled;
    spa_page = route.spa->page;
    spa_depth = std::max(mount_depth, glob.base_depth());
  }
  root.symlinks = route.symlinks.value_or(root.symlinks);
  encoded_slashes = route.encoded_slashes.value_or(encoded_slashes);
  hidden = route.hidden.value_or(hidden);
  clean_urls = route.clean_urls.value_or(clean_urls);
  listing = route.listing.value_or(listing);
  compress = route.compress.value_or(compress);
  bandwidth = route.bandwidth.value_or(bandwidth);
  for (const auto& [status, page] : route.error_pages) error_pages[status] = page;
  for (const config::Header& header : route.headers) {
    if (equals_ignoring_case(header.name, "content-type")) media_type = header.value;
  }
}

void Rules::apply_forwarding(const config::Route& route, const config::Glob& glob) {
  const config::Forwarding& forwarding = *route.forwarding;
  if (forwarding.proxy) proxy = route.forwards() ? &*forwarding.proxy : nullptr;
  if (route.forwards()) {
    proxy_from = {&route, &glob};
    tries = {};  // An app's fallback to its index must not answer for its API.
  }
  for (const config::Header& header : forwarding.headers) {
    std::erase_if(proxy_headers,
                  [&](auto* known) { return equals_ignoring_case(known->name, header.name); });
    proxy_headers.push_back(&header);
  }
  proxy_timeout = forwarding.timeout.value_or(proxy_timeout);
  max_body = forwarding.max_body.value_or(max_body);
}

std::string_view Rules::type_in_routes(std::string_view type) const {
  std::string_view longest;
  for (const config::Route* route : routes_) {
    for (const std::string& pattern : route->types) {
      if (pattern.size() > longest.size() && matches_type(pattern, type)) longest = pattern;
    }
  }
  return longest;
}

std::vector<config::Header> Rules::merge_headers(std::string_view type) const {
  std::vector<config::Header> merged = default_headers();
  // The config comes after these, so that a deploy cannot undo it.
  for (const config::Header& header : deployed_headers_) remove_header(merged, header.name);
  merged.insert(merged.end(), deployed_headers_.begin(), deployed_headers_.end());
  for (const config::Route* route : routes_) {
    if (!applies_to(*route, type)) continue;
    // A client that is sent away, as to a login, gets no cookie but that of the redirect itself.
    const bool is_sent_away =
        answer != nullptr && answer_from.route->diverts_some() && route != answer_from.route;
    for (const config::Header& header : route->headers) {
      if (header.is_guarded && is_sent_away) continue;
      remove_header(merged, header.name);
      merged.push_back(header);
    }
  }
  std::string vary(value_of(merged, "vary"));
  for (const std::string_view name : condition_names_)
    vary.append(vary.empty() ? "" : ", ") += name;
  remove_header(merged, "vary");
  merged.push_back({"Vary", vary});
  return merged;
}

const ConfiguredFields& Rules::fields_for(std::string_view type) const {
  for (const auto& [known, fields] : fields_) {
    if (known == type) return fields;
  }
  return fields_
      .emplace_front(type, ConfiguredFields(merge_headers(type), type.starts_with("text/html")))
      .second;
}

}  // namespace baton::http
