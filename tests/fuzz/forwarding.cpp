#include <algorithm>

#include "config/load.hpp"
#include "server/http/forwarded_target.hpp"
#include "server/protocol/http1/head.hpp"
#include "server/proxy/outgoing_head.hpp"
#include "server/proxy/reply_parser.hpp"
#include "tests/fuzz/targets.hpp"

namespace baton::fuzz {
namespace {

/// All that a client would be told of a backend's reply that arrives in parts of this size.
std::string outcome_of_reply(std::string_view input, std::size_t step) {
  proxy::ReplyParser parser(false, true);
  std::string body;
  for (; !input.empty() && !parser.has_ended(); input.remove_prefix(std::min(step, input.size()))) {
    std::string bytes(input.substr(0, step));
    const auto [part, fault] = parser.read(bytes);
    if (!fault.empty()) return "malformed";
    body += part;
  }
  parser.end_input();
  if (!parser.has_ended()) return "cut short";
  const http::Relay::Head& head = *parser.head();
  require(!head.has_body ? body.empty() : head.length.value_or(body.size()) == body.size(),
          "a whole body is as long as its head says");
  std::string outcome = std::to_string(head.status);
  for (const auto& [name, value] : head.fields) {
    require(is_token(name) && value.find_first_of({"\r\n\0", 3}) == value.npos,
            "a field stays one field");
    outcome.append(name).append(value) += '\n';
  }
  return outcome + body;
}

void check_backend_reply(std::string_view input) {
  const std::string whole = outcome_of_reply(input, SIZE_MAX);
  for (const std::size_t step : {std::size_t{1}, 2 + input.size() % 13}) {
    require(outcome_of_reply(input, step) == whole, "any split gives the same reply");
  }
}

/// Returns whether `input` starts with a head that a server accepts. `request` then points into it.
bool parse_request(std::string_view input, http::Request& request) {
  const auto scanned = protocol::http1::HeadScanner().scan(input, SIZE_MAX);
  return scanned.size > 0 && !scanned.has_bare_line_feeds &&
         protocol::http1::parse_head(input.substr(0, scanned.size), request).error == 0;
}

void check_forwarded_head(std::string_view input) {
  static const config::Config config = config::parse(
      {.folder = "/",
       .text = "[[site]]\nproxy = 'unix:/a'\nproxy_headers = { X-Copy = '{header.x-own}' }"});
  static const http::Site site(config.sites.front(), 0);
  http::HostTable hosts;
  hosts.add(site);
  http::Request request;
  http::RequestContext context;
  http::Inquiry inquiry;
  if (!parse_request(input, request) || request.method_name == "CONNECT") return;
  inquiry.begin(request, hosts, context);
  if (!inquiry.is_well_formed || !http::other_readings(inquiry.target)) return;
  const http::Rules& rules = inquiry.rules(inquiry.target.path);
  const std::string head =
      proxy::make_outgoing_head(inquiry, rules, forwarded_target(inquiry, rules)).bytes;

  http::Request forwarded;
  http::Target target;
  require(head.find("\r\n\r\n") + 4 == head.size() && parse_request(head, forwarded),
          "the backend gets one head");
  require(forwarded.body_size == request.body_size, "the backend expects the same body");
  require(parse_target(forwarded.target, target) && target.path == inquiry.target.path,
          "the backend gets the path that the guards saw");
  require(forwarded.forwarded_for == context.client.text(), "only baton names the client");
}

}  // namespace

std::vector<Target> forwarding_targets() {
  return {
      {"backend-reply",
       check_backend_reply,
       {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nA: b\r\nContent-Length: 2\r\n\r\nxy",
        "HTTP/1.1 200 OK\r\nConnection: a\r\nA:\r\nTransfer-Encoding: "
        "chunked\r\n\r\n1;e\r\nx\r\n0\r\nT: 1\r\n\r\n",
        "HTTP/1.0 404 Gone\r\nA: b\r\n c\r\n\r\nrest",
        "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\nframes"}},
      {"forwarded-head",
       check_forwarded_head,
       {"POST /a/../b//c%2Fd;e\\f?g HTTP/1.1\r\nHost: a\r\nX-Own: 1\r\nCookie: a\r\nCookie: b\r\n"
        "X-Forwarded-For: 1.1.1.1\r\nConnection: content-length\r\nContent-Length: 12\r\n\r\n",
        "QUERY /a HTTP/1.1\r\nHost: a\r\nConnection: b\r\nB: 1\r\nContent-Length: 1\r\n\r\n",
        "GET http://b/%2e/\xc3\xa9/ HTTP/1.1\r\nHost: a\r\nUpgrade: "
        "websocket\r\nTransfer-Encoding: chunked\r\n\r\n"}},
  };
}

}  // namespace baton::fuzz
