#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "server/http/request.hpp"

// Request heads of HTTP/1.
namespace baton::protocol::http1 {

/// Finds where a head ends, in time linear in its size however it is split. It also refuses the
/// mixed line endings and the folding that llhttp lets through, and that request smuggling lives
/// on.
class HeadScanner {
 public:
  struct Result {
    std::size_t size = 0;              // Of a complete head.
    int error = 0;                     // A status. If both are 0, more input is needed.
    bool has_bare_line_feeds = false;  // Every line ends in one, as printf and old probes send.
  };

  /// `input` starts at the head, and only grows from one call to the next until there is a result.
  Result scan(std::string_view input, std::size_t max_size);

 private:
  Result next(std::string_view input, std::size_t max_size);

  std::size_t line_start_ = 0;
  std::size_t scanned_ = 0;
  bool has_bare_line_feeds_ = false;  // The first line decides.
};

/// A head with bare line feeds, as it should have been sent (RFC 9112 §2.2).
std::string with_carriage_returns(std::string_view head);

struct Framing {
  int error = 0;  // A status, if the head is refused.
  bool keep_alive = false;
  std::uint64_t body_size = 0;
  bool is_chunked = false;
  bool expects_continue = false;  // The client waits for our word before it sends the body.
};

/// Parses a head that HeadScanner has passed. `request` then points into it.
Framing parse_head(std::string_view head, http::Request& request);

/// Takes what it can from the first line of `input`, which may be anything.
void split_request_line(std::string_view input, http::Request& request);

}  // namespace baton::protocol::http1
