#include "server/http/configured_fields.hpp"

#include "core/text.hpp"

namespace baton::http {

std::vector<config::Header> default_headers() {
  return {{"X-Content-Type-Options", "nosniff"}};
}

ConfiguredFields::ConfiguredFields(const std::vector<config::Header>& headers, bool is_page) {
  for (const auto& [name, value, is_guarded] : headers) {
    const std::string lower = lower_case(name);
    // Fields for CDNs do not count, since browsers ignore them. And a page is revalidated even
    // where Expires lets other files be kept.
    if (lower == "cache-control" || (lower == "expires" && !value.empty() && !is_page)) {
      sets_lifetime = true;
    }
    if (lower == "retry-after") retry_after.emplace();
    if (value.empty() && lower != "vary") removed.push_back(name);
    if (value.empty() || lower == "content-type") continue;
    if (lower.ends_with("cache-control") || lower == "expires" || lower == "surrogate-control") {
      caching.add(name, value);
    } else if (lower == "content-encoding" || lower == "content-disposition") {
      describing.add(name, value);
    } else if (lower == "retry-after") {
      retry_after = FieldBlock().add(name, value);
    } else if (lower == "vary") {
      configured_vary_ = value;
    } else {
      (is_guarded ? guarded : general).add(name, value);
    }
  }
}

const FieldBlock& ConfiguredFields::vary(Vary own) const {
  if (const auto known = vary_blocks_.find(own); known != vary_blocks_.end()) return known->second;
  std::string names;
  const auto add = [&](std::string_view name) {
    names.append(names.empty() ? "" : ", ").append(name);
  };
  if (own.accept_encoding) add("Accept-Encoding");
  if (own.available_dictionary) add("Available-Dictionary");
  if (own.accept) add("Accept");
  if (own.fetch_destination) add("Sec-Fetch-Dest");
  if (!configured_vary_.empty()) add(configured_vary_);
  FieldBlock block;
  if (!names.empty()) block.add("Vary", names);
  return vary_blocks_.emplace(own, std::move(block)).first->second;
}

}  // namespace baton::http
