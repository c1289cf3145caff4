#include "server/protocol/http2_stream.hpp"

#include "core/text.hpp"
#include "server/http/target.hpp"

namespace baton::protocol {

void Http2Stream::add_field(std::string_view name, std::string_view value,
                            std::size_t max_head_size) {
  constexpr std::size_t field_overhead = 32;
  head_size += name.size() + value.size() + field_overhead;
  if (state != State::head || head_size > max_head_size) return;
  if (name.starts_with(':') ? name == ":scheme" : !http::Request::uses_field(name)) return;
  field_text.append(name).append(value);
  field_sizes.push_back({name.size(), value.size()});
}

void Http2Stream::complete_head(std::size_t max_head_size) {
  http::Request& request = exchange.request;
  request.version = "HTTP/2.0";
  std::string_view authority;
  const char* next = field_text.data();
  for (const FieldSize& size : field_sizes) {
    const std::string_view name(next, size.name);
    const std::string_view value(next + size.name, size.value);
    next += size.name + size.value;
    if (!name.starts_with(':')) {
      request.add_field(name, value);
    } else if (name == ":method") {
      request.set_method(value);
    } else if (name == ":path") {
      request.target = value;
    } else if (name == ":authority") {
      authority = value;
    }
  }
  if (!http::was_sent(request.host)) request.host = authority;
  // RFC 9113 §8.3.1.
  const bool hosts_agree =
      !http::was_sent(authority) || equals_ignoring_case(authority, request.host);
  if (!hosts_agree || !http::is_valid_host(request.host)) error = 400;
  if (head_size > max_head_size) error = request.target.empty() ? 414 : 431;
  state = State::ready;
}

void Http2Stream::clear() {
  state = State::head;
  error = 0;
  head_size = body_bytes_queued = output_end = 0;
  field_text.clear();
  field_sizes.clear();
  exchange = {};
  body.clear();
}

std::size_t Http2Stream::buffer_size() const {
  return sizeof *this + field_text.capacity() + field_sizes.capacity() * sizeof(FieldSize);
}

}  // namespace baton::protocol
