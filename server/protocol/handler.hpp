#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "server/http/body_source.hpp"
#include "server/http/exchange.hpp"
#include "server/http/response.hpp"
#include "server/ipc/close_reason.hpp"

namespace baton::protocol {

using http::Exchange;
using ipc::Closed;
using ipc::CloseReason;

/// What a session needs from its connection and the server behind it.
class Handler {
 public:
  /// Null if the exchange is parked: ask again once its `wait` is over.
  /// A response is valid until the next call.
  virtual http::Response* respond(Exchange& exchange) = 0;
  virtual http::Response& refuse(Exchange& exchange, int status) = 0;
  /// Called once for each exchange that got a response, whether or not all of it left.
  virtual void finish(const Exchange& exchange, std::uint64_t body_bytes_sent) = 0;
  /// For a piece of a body that is in a file.
  virtual std::unique_ptr<http::BodySource> open_body(const Piece& piece) = 0;

  /// How many of `wanted` bytes the socket would take now. A session fills its output no further
  /// with bodies, which is why a slow client costs almost no memory.
  virtual std::size_t room(std::size_t wanted) = 0;
  /// Whether bodies go to the socket from where they are, with no copy made for encryption.
  virtual bool sends_in_place() const = 0;

  /// Says why the session is ending its connection, or one of its streams.
  virtual void report_close(Closed what, CloseReason reason, std::string_view detail) = 0;

 protected:
  ~Handler() = default;
};

}  // namespace baton::protocol
