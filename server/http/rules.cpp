#include "server/http/rules.hpp"

#include <algorithm>

namespace baton::http {
namespace {

bool applies_to(const config::Route& route, std::string_view media_type) {
  const std::string essence = lower_case(trim(take_until(media_type, ';')));
  return route.types.empty() ||
         std::any_of(route.types.begin(), route.types.end(), [&](const std::string& type) {
           return type.ends_with('/') ? essence.starts_with(type) : essence == type;
         });
}

std::string_view value_of(const std::vector<config::Header>& headers, std::string_view name) {
  for (const config::Header& header : headers) {
    if (equals_ignoring_case(header.name, name)) return header.value;
  }
  return {};
}

bool names_well_known(const config::Glob& glob) {
  return glob.segments().front().literals == std::vector<std::string>{".well-known"};
}

}  // namespace

bool Guard::is_within(const Guard& other) const {
  return (allow == nullptr || allow == other.allow) && (auth == nullptr || auth == other.auth) &&
         refusal == nullptr;
}

Guard Guard::without(const Guard& other) const {
  return {.allow = allow == other.allow ? nullptr : allow,
          .auth = auth == other.auth ? nullptr : auth,
          .refusal = refusal == other.refusal ? nullptr : refusal};
}

Rules::Rules(const Site& site, std::span<const std::uint32_t> pattern_ids) {
  for (const std::uint32_t id : pattern_ids) {
    const auto [route, glob] = site.patterns[id];
    if (!routes_.empty() && routes_.back() == route) continue;
    routes_.push_back(route);
    apply_lookup(*route, *glob);
    apply_access(*route, *glob);
  }
  is_encoded = !value_of(merge_headers({}), "content-encoding").empty();
}

void Rules::apply_lookup(const config::Route& route, const config::Glob& glob) {
  if (route.root) {
    root.path = *route.root;
    mount_depth = spa_depth = glob.base_depth();
    // Below a site that only redirects, a route with a root is there to serve it.
    if (answer != nullptr && !answer->redirect.empty()) answer = nullptr;
  }
  if (route.index) index = *route.index;
  if (route.spa) {
    spa = route.spa->enabled;
    spa_page = route.spa->page;
    spa_depth = std::max(mount_depth, glob.base_depth());
  }
  root.symlinks = route.symlinks.value_or(root.symlinks);
  hidden = route.hidden.value_or(hidden);
  clean_urls = route.clean_urls.value_or(clean_urls);
  listing = route.listing.value_or(listing);
  compress = route.compress.value_or(compress);
  for (const auto& [status, page] : route.error_pages) error_pages[status] = page;
  for (const config::Header& header : route.headers) {
    if (equals_ignoring_case(header.name, "content-type")) media_type = header.value;
  }
}

void Rules::apply_access(const config::Route& route, const config::Glob& glob) {
  if (route.allow) guard.allow = route.allow->everyone ? nullptr : &route;
  if (route.auth) guard.auth = route.auth->users ? &route : nullptr;
  if ((guard.allow == &route || guard.auth == &route) && names_well_known(glob)) {
    guards_challenges = true;
  }
  if (route.rate) rate = route.rate->requests > 0 ? &route : nullptr;
  bandwidth = route.bandwidth.value_or(bandwidth);
  if (!route.answer) return;
  answer = route.answer->status != 0 ? &*route.answer : nullptr;
  answer_glob = &glob;
  guard.refusal = route.answer->status >= 400 ? &route : nullptr;
}

bool Rules::has_route(const config::Route* route) const {
  return std::find(routes_.begin(), routes_.end(), route) != routes_.end();
}

std::vector<config::Header> Rules::merge_headers(std::string_view type) const {
  std::vector<config::Header> merged = default_headers();
  // A page is revalidated even where Expires lets other files be kept.
  if (type.starts_with("text/html")) merged.push_back({"Cache-Control", "no-cache"});
  for (const config::Route* route : routes_) {
    if (!applies_to(*route, type)) continue;
    for (const config::Header& header : route->headers) {
      std::erase_if(merged, [&](auto& old) { return equals_ignoring_case(old.name, header.name); });
      merged.push_back(header);
    }
  }
  return merged;
}

const ConfiguredFields& Rules::fields_for(std::string_view type) const {
  for (const auto& [known, fields] : fields_) {
    if (known == type) return fields;
  }
  return fields_.emplace_back(type, ConfiguredFields(merge_headers(type))).second;
}

}  // namespace baton::http
