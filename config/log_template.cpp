#include "config/log_template.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "core/text.hpp"

namespace baton::config {
namespace {

using Field = LogTemplate::Field;

// With these, every field still has room in a line that must fit a pipe.
constexpr std::size_t max_size = 1024;
constexpr std::size_t max_fields = 48;

constexpr std::string_view header_prefix = "header.";
/// In the order of Field.
constexpr auto field_names = std::to_array<std::string_view>(
    {"client",   "user",     "time",        "time_local", "time_ms",    "scheme",    "tls_version",
     "host",     "method",   "target",      "protocol",   "status",     "reason",    "bytes",
     "encoding", "duration", "duration_ms", "referer",    "user_agent", "request_id"});
static_assert(field_names.size() == static_cast<std::size_t>(Field::header));

LogTemplate::Part part_for(std::string before, std::string_view name) {
  if (name.starts_with(header_prefix) && is_token(name.substr(header_prefix.size()))) {
    return {std::move(before), Field::header, std::string(name.substr(header_prefix.size()))};
  }
  const auto* known = std::find(field_names.begin(), field_names.end(), name);
  if (known == field_names.end()) {
    throw std::invalid_argument(fmt::format("{{{}}} is not a field; they are {} and header.NAME",
                                            name, fmt::join(field_names, ", ")));
  }
  return {std::move(before), static_cast<Field>(known - field_names.begin()), {}};
}

}  // namespace

LogTemplate LogTemplate::parse(std::string_view text) {
  if (std::any_of(text.begin(), text.end(), [](char c) { return is_control(c) && c != '\t'; })) {
    throw std::invalid_argument("a template cannot hold line breaks or control characters");
  }
  const std::size_t size = text.size();
  LogTemplate result;
  while (contains(text, '{')) {
    result.end += take_until(text, '{');
    if (!contains(text, '}')) throw std::invalid_argument("a { has no }");
    result.parts.push_back(part_for(std::exchange(result.end, {}), take_until(text, '}')));
  }
  result.end = text;
  if (result.parts.empty()) {
    throw std::invalid_argument(
        R"(expected "combined", "json" or a template such as "{client} {status} {target}")");
  }
  if (size > max_size || result.parts.size() > max_fields) {
    throw std::invalid_argument(
        fmt::format("a template has at most {} bytes and {} fields", max_size, max_fields));
  }
  return result;
}

}  // namespace baton::config
