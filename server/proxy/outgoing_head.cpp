#include "server/proxy/outgoing_head.hpp"

#include <algorithm>
#include <array>

#include "config/placeholders.hpp"
#include "core/text.hpp"
#include "server/proxy/fields.hpp"

namespace baton::proxy {
namespace {

bool is_idempotent(const http::Request& request) {
  constexpr auto others =
      std::to_array<std::string_view>({"DELETE", "PROPFIND", "PUT", "QUERY", "REPORT", "SEARCH"});
  return request.method != http::Method::other ||
         std::ranges::find(others, request.method_name) != others.end();
}

class HeadWriter {
 public:
  HeadWriter(const http::Inquiry& inquiry, const http::Rules& rules, std::string& out)
      : inquiry_(inquiry), request_(*inquiry.request), rules_(rules), out_(out) {}

  void add(std::string_view name, std::string_view value) {
    http::append_field(out_, http::FieldFormat::text, name, value);
  }

  void add_own_fields() {
    const std::string& backend = rules_.proxy->backend;
    // HTTP/1.0 lets a client leave Host out.
    add_default("Host", !request_.host.empty()         ? request_.host
                        : backend.starts_with("unix:") ? std::string_view("localhost")
                                                       : backend);
    add_default("X-Forwarded-For", inquiry_.context->client.text());
    add_default("X-Forwarded-Proto", scheme());
    if (!request_.host.empty()) add_default("X-Forwarded-Host", request_.host);
    for (const config::Header* header : rules_.proxy_headers) {
      std::string value;
      config::expand(header->value, value, [&](std::string_view name) { value += value_of(name); });
      std::erase_if(value, is_control);
      if (!trim(value).empty()) add(header->name, trim(value));
    }
  }

  void add_clients_fields() {
    const ConnectionOptions options(request_.connection);
    std::string cookies;
    request_.for_each_field([&](std::string_view name, std::string_view value) {
      if (options.has(name) || !is_passed_on(name)) return;
      // HTTP/2 may send each cookie as a field of its own (RFC 9113 §8.2.3).
      if (!equals_ignoring_case(name, "cookie")) return add(name, value);
      cookies.append(cookies.empty() ? "" : "; ").append(value);
    });
    if (!cookies.empty()) add("Cookie", cookies);
  }

 private:
  std::string_view scheme() const { return inquiry_.origin.is_https ? "https" : "http"; }

  bool is_configured(std::string_view name) const {
    return std::ranges::any_of(rules_.proxy_headers,
                               [&](auto* each) { return is_same_name(name, each->name); });
  }

  void add_default(std::string_view name, std::string_view value) {
    if (!is_configured(name)) add(name, value);
  }

  bool is_passed_on(std::string_view name) const {
    const FieldKind kind = kind_of_field(name);
    const bool is_vouched_for =
        kind == FieldKind::forwarding && inquiry_.context->peer_is_trusted && !contains(name, '_');
    return (kind == FieldKind::end_to_end || is_vouched_for) && !is_configured(name);
  }

  std::string value_of(std::string_view placeholder) const {
    if (placeholder == "client") return inquiry_.context->client.text();
    if (placeholder == "host") return inquiry_.origin.host;
    if (placeholder == "scheme") return std::string(scheme());
    if (placeholder == "user") return inquiry_.context->user;
    return request_.field(placeholder.substr(placeholder.find('.') + 1));
  }

  const http::Inquiry& inquiry_;
  const http::Request& request_;
  const http::Rules& rules_;
  std::string& out_;
};

}  // namespace

OutgoingHead make_outgoing_head(const http::Inquiry& inquiry, const http::Rules& rules,
                                std::string_view target) {
  const http::Request& request = *inquiry.request;
  const bool expects_body = request.method == http::Method::other;
  OutgoingHead head{
      .is_chunked = !request.body_size,
      .is_head = request.method == http::Method::head,
      .is_idempotent = is_idempotent(request),
      .asks_for_websocket = request.asks_for_websocket(),
      // Many servers do not read the body of a GET, and would take it for the next request.
      .asks_to_close = !expects_body && request.body_size != 0};
  head.bytes.reserve(256 + target.size() + request.field_lines.size());
  head.bytes.append(request.method_name).append(" ").append(target).append(" HTTP/1.1\r\n");
  HeadWriter writer(inquiry, rules, head.bytes);
  writer.add_own_fields();
  writer.add_clients_fields();
  if (head.is_chunked) {
    writer.add("Transfer-Encoding", "chunked");
  } else if (expects_body || request.body_size != 0) {
    writer.add("Content-Length", std::to_string(*request.body_size));
  }
  if (head.asks_to_close) writer.add("Connection", "close");
  if (head.asks_for_websocket) head.bytes += "Connection: Upgrade\r\nUpgrade: websocket\r\n";
  head.bytes += "\r\n";
  return head;
}

}  // namespace baton::proxy
