#include "server/http/rule_files.hpp"

#include <algorithm>

#include "config/regex.hpp"

namespace baton::http {

bool is_for_host(std::string_view path) {
  static const config::Regex names(
      R"(^/(_redirects|_headers|_routes\.json|_worker\.(js|js\.map|bundle)|netlify\.toml|)"
      R"(wrangler\.(toml|jsonc?))(\.gz|\.br|\.zst)?(/|$))",
      true);
  return path.size() > 1 && contains("_nw", to_lower(path[1])) && names.matches(path);
}

RuleFiles::RuleFiles(std::string_view redirects_text, std::string_view headers_text,
                     std::string tags, std::size_t max_faults)
    : faults{max_faults},
      redirects(redirects_text, guards, faults),
      headers(headers_text, guards, faults),
      version(std::move(tags)) {
  guards.seal();
}

std::size_t RuleFiles::memory_size() const {
  // Each of about ten blocks costs the allocator up to 32 bytes, and a fault is cut at some 250.
  return sizeof *this + 320 + version.size() + faults.lines.size() * 300 + guards.memory_size() +
         redirects.memory_size() + headers.memory_size();
}

Guards RuleFiles::guards_of(std::string_view name, std::string_view path, const Origin& origin,
                            bool ignore_case) const {
  Guards found = guards.match(name, origin, ignore_case);
  std::erase_if(found, [&](const Guard& guard) {
    // An earlier rule takes precedence over a forced error.
    return guard.kind == Guard::Kind::internal &&
           guard.line >
               std::min(redirects.first_line(name, origin), redirects.first_line(path, origin));
  });
  return found;
}

}  // namespace baton::http
