#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/clock.hpp"
#include "core/output_queue.hpp"
#include "core/pinned.hpp"
#include "server/http/exchange.hpp"
#include "server/http/response.hpp"

namespace baton::protocol {

using http::Exchange;

/// What a session needs from the server. Responses are valid until the next call.
class Handler {
 public:
  enum class Read { done, cold, failed };

  /// Null if the exchange is parked: ask again once its `wait` is over.
  virtual http::Response* respond(Exchange& exchange) = 0;
  virtual http::Response& refuse(Exchange& exchange, int status) = 0;
  /// Called once for each exchange that got a response, whether or not all of it left.
  virtual void finish(const Exchange& exchange, std::uint64_t body_bytes_sent) = 0;

  /// Fills `buffer` from the start of a file slice, if that needs no waiting.
  virtual Read read_if_warm(const Piece& slice, std::span<char> buffer) = 0;

 protected:
  ~Handler() = default;
};

/// What a session needs next, once its output has been sent.
enum class Need : std::uint8_t {
  request,       // It is idle.
  rest_of_head,  // Or the rest of a body that it skips.
  turn,          // It has more to answer.
  wakeup,        // A request is parked.
  time,          // It keeps its own deadlines: give it a turn at next_deadline() at the latest.
  close,         // The client may still be sending.
  close_now,     // The client has said that it is done.
};

enum class Mode : std::uint8_t {
  normal,
  hold,       // Start no further request: the connection is about to move.
  wind_down,  // Close after the requests that have arrived.
};

/// The circumstances in which a session is asked to answer.
struct Turn {
  TimePoint now;
  Mode mode = Mode::normal;
  Duration grace{};        // While winding down: how long to wait for the client.
  bool is_frugal = false;  // Memory is short, so queue as little as possible.
};

/// The protocol of one connection: bytes in, output queue out. It knows no socket.
class Session : Pinned {
 public:
  virtual ~Session() = default;

  virtual bool wants_input() const = 0;
  /// Only takes the bytes in. No file may be looked up until all connections have been read.
  virtual void receive(std::string_view bytes, TimePoint now) = 0;
  /// Queues one turn's share of replies.
  virtual void answer(Handler& handler, const Turn& turn) = 0;
  OutputQueue& output() { return output_; }
  /// Finishes the exchanges whose replies have left the queue.
  /// Returns whether requests have got further, as opposed to mere chatter.
  virtual bool report_sent(Handler& handler) = 0;

  virtual Need need() const = 0;
  virtual bool has_parked_request() const = 0;
  virtual TimePoint next_deadline() const = 0;
  /// Gives up on what need() waits for, with a last word if one is owed.
  virtual void time_out(Handler& handler) = 0;
  /// Finishes all exchanges as far as they got.
  virtual void abandon(Handler& handler) = 0;

  /// The memory that it holds for work in progress.
  virtual std::size_t buffer_size() const = 0;

 protected:
  OutputQueue output_;
};

}  // namespace baton::protocol
