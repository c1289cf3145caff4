#include "server/http/header_list.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "core/text.hpp"

namespace baton::http {
namespace {

// Cache-Control and the like are written as lists too, but their items can contradict each other.
constexpr auto true_lists = std::to_array<std::string_view>(
    {"accept-ch", "access-control-allow-headers", "access-control-allow-methods",
     "access-control-expose-headers", "clear-site-data", "link", "server-timing",
     "timing-allow-origin", "vary", "x-robots-tag"});

}  // namespace

std::string_view value_of(const HeaderList& headers, std::string_view name) {
  for (const config::Header& header : headers) {
    if (equals_ignoring_case(header.name, name)) return header.value;
  }
  return {};
}

void remove_header(HeaderList& headers, std::string_view name) {
  std::erase_if(headers, [&](auto& header) { return equals_ignoring_case(header.name, name); });
}

HeaderList merge_deployed_headers(std::string_view lines) {
  HeaderList headers;
  std::set<std::string> named_in_rule;
  while (!lines.empty()) {
    std::string_view line = take_line(lines);
    if (line.empty()) {
      named_in_rule.clear();
      continue;
    }
    const std::string name(take_until(line, ':'));
    const std::string lower = lower_case(name);
    std::string value(trim(line));
    const bool adds =
        !named_in_rule.insert(lower).second || std::ranges::count(true_lists, lower) > 0;
    // RFC 9110 §5.3 allows joining for all fields but Set-Cookie.
    const bool is_cookie = lower == "set-cookie";
    const std::string_view earlier = value_of(headers, name);
    if (adds && !is_cookie && lower != "content-type" && !value.empty() && !earlier.empty() &&
        earlier != value) {
      value.insert(0, std::string(earlier) + ", ");
    }
    if (!is_cookie || value.empty()) remove_header(headers, name);
    headers.push_back({name, std::move(value), is_cookie});
  }
  return headers;
}

}  // namespace baton::http
