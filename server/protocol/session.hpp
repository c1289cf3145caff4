#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/clock.hpp"
#include "core/output_queue.hpp"

#include "server/http/request.hpp"
#include "server/http/response.hpp"
#include "server/http/visit.hpp"

namespace baton::protocol {

/// One request, from its head until the last byte of its reply has left.
struct Exchange {
  http::Request request;

  // These are the handler's.
  http::Visit visit;
  TimePoint started;
  int status = 0;
};

/// What a session needs from the server. Responses are valid until the next call.
class Handler {
 public:
  /// Null if the exchange is parked: ask again once its `wait` is over.
  virtual http::Response* respond(Exchange& exchange) = 0;
  virtual http::Response& refuse(Exchange& exchange, int status) = 0;
  /// Called once for each exchange that got a response, whether or not all of it left.
  virtual void finish(const Exchange& exchange, std::uint64_t body_bytes_sent) = 0;

 protected:
  ~Handler() = default;
};

/// What a session needs next, once its output has been sent.
enum class Need : std::uint8_t {
  request,       // It is idle.
  rest_of_head,  // Or the rest of a body that it skips.
  turn,          // It has more to answer.
  wakeup,        // A request is parked.
  close,         // The client may still be sending.
  close_now,     // The client has said that it is done.
};

}  // namespace baton::protocol
