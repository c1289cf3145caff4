#include "server/net/preface.hpp"

#include "server/net/proxy_header.hpp"

namespace baton::net {
namespace {

using Next = Preface::Next;

Next protocol_of(std::string_view bytes, bool is_tls_port) {
  // No HTTP/1 request has this method (RFC 9113 §3.3 and §3.4).
  constexpr std::string_view http2_start = "PRI ";
  if (bytes.empty()) return Next::more;
  // An HTTP method starts with a capital letter, and no TLS record does.
  if (is_tls_port) return bytes.front() >= 'A' && bytes.front() <= 'Z' ? Next::http1 : Next::tls;
  if (bytes.starts_with(http2_start)) return Next::http2;
  return http2_start.starts_with(bytes) ? Next::more : Next::http1;
}

}  // namespace

Preface::Result Preface::read(std::string_view bytes, bool is_tls_port) {
  if (!kept_.empty()) bytes = kept_.append(bytes);
  Result result;
  if (awaits_proxy_header_) {
    const ProxyHeader header = parse_proxy_header(bytes);
    if (!header.error.empty()) return {Next::error, header.error};
    awaits_proxy_header_ = header.size == 0;
    result.client = header.client;
    bytes.remove_prefix(header.size);
  }
  result.next = awaits_proxy_header_ ? Next::more : protocol_of(bytes, is_tls_port);
  if (result.next == Next::more) {
    kept_ = std::string(bytes);
  } else {
    result.rest = bytes;
  }
  return result;
}

}  // namespace baton::net
