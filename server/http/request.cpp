#include "server/http/request.hpp"

#include <llhttp.h>

#include <algorithm>
#include <array>

#include "core/name_table.hpp"
#include "core/text.hpp"

namespace baton::http {
namespace {

using Member = std::string_view Request::*;

constexpr auto known_fields = std::to_array<Named<Member>>({
    {"host", &Request::host},
    {"user-agent", &Request::user_agent},
    {"accept", &Request::accept},
    {"accept-encoding", &Request::accept_encoding},
    {"authorization", &Request::authorization},
    {"x-forwarded-for", &Request::forwarded_for},
    {"x-forwarded-proto", &Request::forwarded_proto},
    {"sec-fetch-dest", &Request::fetch_destination},
    {"connection", &Request::connection},
    {"upgrade", &Request::upgrade},
    {"referer", &Request::referer},
    {"range", &Request::range},
    {"if-range", &Request::if_range},
    {"if-match", &Request::if_match},
    {"if-none-match", &Request::if_none_match},
    {"if-modified-since", &Request::if_modified_since},
    {"if-unmodified-since", &Request::if_unmodified_since},
});

constexpr NameTable members(known_fields);

}  // namespace

void Request::set_method(std::string_view name) {
  method_name = name;
  if (name == "GET") method = Method::get;
  if (name == "HEAD") method = Method::head;
  if (name == "OPTIONS") method = Method::options;
}

bool Request::has_known_method() const {
#define BATON_METHOD_NAME(number, identifier, name) std::string_view(#name),
  static constexpr std::array names{HTTP_METHOD_MAP(BATON_METHOD_NAME)};
#undef BATON_METHOD_NAME
  return method != Method::other || std::ranges::find(names, method_name) != names.end();
}

bool Request::uses_field(std::string_view name) {
  return members.find(name) != nullptr;
}

void Request::add_field(std::string_view name, std::string_view value) {
  const Member* known = members.find(name);
  if (known == nullptr) return;
  std::string_view* field = &(this->**known);
  if (!was_sent(*field)) {
    *field = was_sent(value) ? value : "";
    return;
  }
  auto joined = std::find_if(joined_.begin(), joined_.end(),
                             [&](const std::string& text) { return text.data() == field->data(); });
  if (joined == joined_.end()) joined = joined_.emplace_after(joined_.before_begin(), *field);
  *field = joined->append(", ").append(value);
}

void Request::for_each_field(
    const std::function<void(std::string_view, std::string_view)>& take) const {
  for (const auto& [name, member] : known_fields) {
    if (was_sent(this->*member)) take(name, this->*member);
  }
  for (std::string_view lines = field_lines; !lines.empty();) {
    std::string_view line = take_line(lines);
    const std::string_view name = take_until(line, ':');
    if (!name.empty() && !uses_field(name)) take(name, trim(line));
  }
}

/// RFC 6455 §4.1. Browsers open an HTTP/1.1 connection for it, since we do not offer RFC 8441.
bool Request::asks_for_websocket() const {
  return method == Method::get && version == "HTTP/1.1" && body_size == 0 &&
         equals_ignoring_case(upgrade, "websocket");
}

std::string Request::field(std::string_view name) const {
  if (const Member* known = members.find(name)) return std::string(this->**known);
  // HTTP/2 may send each cookie as a field of its own (RFC 9113 §8.2.3).
  const std::string_view separator = equals_ignoring_case(name, "cookie") ? "; " : ", ";
  std::string value;
  for (std::string_view lines = field_lines; !lines.empty();) {
    std::string_view line = take_line(lines);
    if (!equals_ignoring_case(take_until(line, ':'), name)) continue;
    value.append(value.empty() ? "" : separator).append(trim(line));
  }
  return value;
}

}  // namespace baton::http
