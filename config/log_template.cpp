#include "config/log_template.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "config/placeholders.hpp"

namespace baton::config {
namespace {

// With these, every field still has room in a line that must fit a pipe.
constexpr std::size_t max_size = 1024;
constexpr std::size_t max_fields = 48;

/// observe/line_format gives each its value.
constexpr auto field_names = std::to_array<std::string_view>(
    {"client",   "user",     "time",        "time_local", "time_ms",    "scheme",    "tls_version",
     "host",     "method",   "target",      "protocol",   "status",     "reason",    "bytes",
     "encoding", "duration", "duration_ms", "referer",    "user_agent", "request_id"});

void check_log_field(std::string_view name) {
  constexpr std::string_view prefix = LogTemplate::header_prefix;
  if (name.starts_with(prefix) && is_token(name.substr(prefix.size()))) return;
  if (std::ranges::count(field_names, name) > 0) return;
  throw std::invalid_argument(fmt::format("{{{}}} is not a field; they are {} and header.NAME",
                                          name, fmt::join(field_names, ", ")));
}

}  // namespace

LogTemplate LogTemplate::parse(std::string_view text) {
  if (!is_one_line(text)) {
    throw std::invalid_argument("a template cannot hold line breaks or control characters");
  }
  const std::vector<std::string_view> names = placeholders_in(text);
  std::ranges::for_each(names, check_log_field);
  if (names.empty()) {
    throw std::invalid_argument(
        R"(expected "combined", "json" or a template such as "{client} {status} {target}")");
  }
  if (text.size() > max_size || names.size() > max_fields) {
    throw std::invalid_argument(
        fmt::format("a template has at most {} bytes and {} fields", max_size, max_fields));
  }
  return {std::string(text), names.size()};
}

}  // namespace baton::config
