#include "server/protocol/multiplex/request_head.hpp"

#include <nghttp2/nghttp2.h>

#include "core/text.hpp"
#include "server/http/target.hpp"

namespace baton::protocol {
namespace {

bool passes(int (*check)(const std::uint8_t*, std::size_t), std::string_view text) {
  return check(reinterpret_cast<const std::uint8_t*>(text.data()), text.size()) != 0;
}

/// RFC 9113 §8.2.2.
bool is_connection_specific(std::string_view name, std::string_view value) {
  return name == "connection" || name == "keep-alive" || name == "proxy-connection" ||
         name == "transfer-encoding" || name == "upgrade" ||
         (name == "te" && !equals_ignoring_case(value, "trailers"));
}

/// RFC 3986 §6.2.3. A proxy may have changed the scheme, so the default of either one counts.
std::string_view without_default_port(std::string_view host) {
  const bool has_default = host.ends_with(':') || host.ends_with(":80") || host.ends_with(":443");
  return has_default ? host.substr(0, host.rfind(':')) : host;
}

}  // namespace

void Priority::read(std::string_view value) {
  while (!value.empty()) {
    std::string_view member = trim(take_until(value, ','));
    member = take_until(member, ';');
    if (member.size() == 3 && member.starts_with("u=") && member[2] >= '0' && member[2] <= '7') {
      urgency = static_cast<std::uint8_t>(member[2] - '0');
    }
    if (member == "i" || member.starts_with("i=?")) is_incremental = member != "i=?0";
  }
}

void RequestHead::add(std::string_view name, std::string_view value) {
  name.starts_with(':') ? add_pseudo(name, value) : add_regular(name, value);
}

void RequestHead::add_pseudo(std::string_view name, std::string_view value) {
  Kind kind = Kind::regular;
  bool is_valid = false;
  if (name == ":path") {
    kind = Kind::path;
    is_valid = passes(nghttp2_check_path, value) && (value.starts_with('/') || value == "*");
  } else if (name == ":method") {
    kind = Kind::method;
    is_valid = is_token(value);
    is_connect_ = value == "CONNECT";
  } else if (name == ":authority") {
    kind = Kind::authority;
    is_valid = passes(nghttp2_check_authority, value);
  } else if (name == ":scheme") {
    kind = Kind::scheme;
    is_valid = is_token(value);
  }
  if (!is_valid) fault_ = "a pseudo-header is unknown or has a bad value";
  if (has(kind) || has(Kind::regular)) fault_ = "a pseudo-header is repeated or comes too late";
  mark(kind);
  if (kind != Kind::scheme) keep(kind, {}, value);
}

void RequestHead::add_regular(std::string_view name, std::string_view value) {
  mark(Kind::regular);
  if (!passes(nghttp2_check_header_name, name) || !passes(nghttp2_check_header_value, value)) {
    fault_ = "a field has a character that it may not";
  } else if (is_connection_specific(name, value)) {
    fault_ = "a field belongs to HTTP/1 connections";
  } else if (http::Request::uses_field(name)) {
    keep(Kind::regular, name, trim(value));
  } else {
    add_other(name, value);
  }
}

void RequestHead::add_other(std::string_view name, std::string_view value) {
  other_lines_.append(name).append(":").append(value) += '\n';
  if (name == "priority") {
    priority_.read(value);
  } else if (name == "content-length") {
    const bool is_repeated = content_length_.has_value();
    content_length_ = parse_number(value);
    if (is_repeated || !content_length_) fault_ = "content-length is not one number";
  }
}

void RequestHead::keep(Kind kind, std::string_view name, std::string_view value) {
  text_.append(name).append(value);
  kept_.push_back(
      {kind, static_cast<std::uint32_t>(name.size()), static_cast<std::uint32_t>(value.size())});
}

std::string_view RequestHead::fault() const {
  if (!fault_.empty()) return fault_;
  // RFC 9113 §8.3.1 and §8.5.
  const bool is_whole = is_connect_ ? has(Kind::authority) && !has(Kind::scheme) && !has(Kind::path)
                                    : has(Kind::method) && has(Kind::scheme) && has(Kind::path);
  return is_whole ? "" : "the pseudo-headers are not those that the method needs";
}

int RequestHead::fill(http::Request& request) const {
  request.reply_format = http::FieldFormat::packed;
  request.field_lines = other_lines_;
  std::string_view authority;
  const char* next = text_.data();
  for (const Kept& field : kept_) {
    const std::string_view name(next, field.name_size);
    const std::string_view value(next + field.name_size, field.value_size);
    next += name.size() + value.size();
    if (field.kind == Kind::regular) request.add_field(name, value);
    if (field.kind == Kind::method) request.set_method(value);
    if (field.kind == Kind::path) request.target = value;
    if (field.kind == Kind::authority) authority = value;
  }
  // RFC 9113 §8.3.1.
  const bool hosts_agree =
      !http::was_sent(authority) || !http::was_sent(request.host) ||
      equals_ignoring_case(without_default_port(authority), without_default_port(request.host));
  if (http::was_sent(authority)) request.host = authority;
  return hosts_agree && http::was_sent(request.host) && http::is_valid_host(request.host) ? 0 : 400;
}

void RequestHead::clear() {
  text_.clear();
  kept_.clear();
  other_lines_.clear();
  fault_ = {};
  content_length_.reset();
  seen_ = 0;
  priority_ = {};
  is_connect_ = false;
}

std::size_t RequestHead::memory_size() const {
  return text_.capacity() + other_lines_.capacity() + kept_.capacity() * sizeof(Kept);
}

}  // namespace baton::protocol
