#include "config/proxy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/http_values.hpp"
#include "config/placeholders.hpp"
#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

void check_target(std::string_view target) {
  if (target == "/") {
    throw std::invalid_argument(
        "a lone / would send every request to /; leave it out to send the request's own path, or "
        "write /{rest} to send what ** matched");
  }
  const auto is_unsafe = [](char c) {
    return is_control(c) || !is_ascii(c) || contains(" #\\", c);
  };
  if (std::ranges::any_of(target, is_unsafe)) {
    throw std::invalid_argument("percent-encode spaces and other such characters in the path");
  }
}

/// As in "unix:/run/app.sock" or, with a path to ask for, "unix:/run/app.sock:/v1/{rest}".
Proxy as_unix_proxy(Node& node, std::string_view text) {
  const std::size_t end = std::min(text.find(":/"), text.size());
  if (end == 0 || contains(text.substr(0, end), '{')) {
    throw std::invalid_argument("expected the path of a socket, with no placeholder");
  }
  Proxy proxy{"unix:" + absolute_path(node.where.source->folder, std::string(text.substr(0, end))),
              std::string(text.substr(std::min(end + 1, text.size())))};
  resolve_address(proxy.backend);
  node.text = proxy.backend + std::string(text.substr(end));
  return proxy;
}

Proxy as_tcp_proxy(std::string_view text) {
  std::string backend(text.substr(0, text.find('/')));
  const std::string target(text.substr(backend.size()));
  if (backend.ends_with(']') || !contains(backend, ':')) backend += ":80";
  const std::string_view host(backend.data(), backend.rfind(':'));
  const std::uint64_t port = parse_number(backend.substr(host.size() + 1)).value_or(0);
  const bool is_address =
      host.starts_with('[') || host.find_first_not_of("0123456789.") == host.npos;
  if (host.empty() || port == 0 || port > UINT16_MAX ||
      !(is_address || std::ranges::all_of(host, is_host_character))) {
    throw std::invalid_argument("expected one fixed host and port, as in http://127.0.0.1:3000");
  }
  if (is_address) resolve_address(backend);  // A name is resolved only when it is needed.
  return {backend, target};
}

}  // namespace

Proxy as_proxy(Node& node) {
  if (is_false(node)) return {};
  const std::string text(trim(as_text(node)));
  if (text.starts_with("https://"))
    throw std::invalid_argument("baton speaks only plain HTTP to a backend");
  if (!text.starts_with("http://") && !text.starts_with("unix:")) {
    throw std::invalid_argument(R"(expected "http://HOST:PORT", "unix:PATH" or false)");
  }
  Proxy proxy = text.starts_with("unix:") ? as_unix_proxy(node, text.substr(5))
                                          : as_tcp_proxy(text.substr(7));
  check_target(proxy.target);
  return proxy;
}

Header as_proxy_header(Node& entry) {
  constexpr std::array framing{"connection", "content-length",    "expect", "keep-alive", "te",
                               "trailer",    "transfer-encoding", "upgrade"};
  constexpr std::array values{"client", "host", "scheme", "user"};
  if (!is_token(entry.key)) throw std::invalid_argument(quote(entry.key) + " is no header name");
  if (std::ranges::count(framing, lower_case(entry.key)) > 0) {
    throw std::invalid_argument("baton sets " + entry.key + " itself, also for WebSocket");
  }
  Header header{entry.key, as_field_value(entry)};
  for (const std::string_view name : placeholders_in(header.value)) {
    if (std::ranges::count(values, name) > 0 ||
        (name.starts_with("header.") && is_token(name.substr(7))))
      continue;
    throw std::invalid_argument(fmt::format(
        "{{{}}} is not {{client}}, {{host}}, {{scheme}}, {{user}} or {{header.NAME}}", name));
  }
  if (header.value.empty() && equals_ignoring_case(header.name, "host")) {
    throw std::invalid_argument("a request needs a Host");
  }
  return header;
}

std::optional<Forwarding> read_forwarding(Table& table) {
  Forwarding forwarding{.proxy = table.find("proxy", as_proxy),
                        .headers = table.entries("proxy_headers", as_proxy_header),
                        .timeout = table.find("proxy_timeout", duration_from("1ms")),
                        .max_body = table.find("max_body", size_between("0B", "1024GiB"))};
  const bool is_set =
      forwarding.proxy || !forwarding.headers.empty() || forwarding.timeout || forwarding.max_body;
  return is_set ? std::optional(std::move(forwarding)) : std::nullopt;
}

}  // namespace baton::config
