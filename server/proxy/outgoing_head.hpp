#pragma once

#include <string>

#include "server/http/inquiry.hpp"

namespace baton::proxy {

/// A request as it goes to the backend, but for its body.
struct OutgoingHead {
  std::string bytes;
  bool is_chunked = false;
  bool is_head = false;
  bool is_idempotent = false;  // RFC 9110 §9.2.2.
  bool asks_for_websocket = false;
  bool asks_to_close = false;
};

/// Nothing of the client's framing is copied, so no protocol can smuggle a second request.
OutgoingHead make_outgoing_head(const http::Inquiry& inquiry, const http::Rules& rules,
                                std::string_view target);

}  // namespace baton::proxy
