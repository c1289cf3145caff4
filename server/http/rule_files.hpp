#pragma once

#include <string>
#include <string_view>

#include "core/pinned.hpp"
#include "server/http/headers_file.hpp"
#include "server/http/redirects_file.hpp"

// The files _redirects and _headers, as Netlify and Cloudflare Pages define them.
namespace baton::http {

constexpr std::string_view default_404_page = "/404.html";
constexpr std::uint64_t max_rule_file_size = 1024 * 1024;

/// Whether a path below a root is one that those hosts read for themselves, and never serve.
bool is_for_host(std::string_view path);

/// One version of a root's two files, parsed. It never changes, so any thread may use it.
struct RuleFiles : Pinned {
  RuleFiles(std::string_view redirects_text, std::string_view headers_text, std::string tags,
            std::size_t max_faults = 20);

  bool has_guards() const { return !guards.empty(); }
  /// Those of `name`, which is `path` or one of its other names.
  Guards guards_of(std::string_view name, std::string_view path, const Origin& origin,
                   bool ignore_case) const;

  std::size_t memory_size() const;

  RuleFaults faults;
  RuleGuards guards;
  RedirectsFile redirects;
  HeadersFile headers;
  std::string version;
};

}  // namespace baton::http
