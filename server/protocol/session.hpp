#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/clock.hpp"
#include "core/output_queue.hpp"
#include "core/pinned.hpp"
#include "server/protocol/body.hpp"

namespace baton::protocol {

/// One connection's share of a turn. More would delay the worker's other clients.
constexpr std::size_t max_batch_bytes = 128 * 1024;
constexpr std::size_t max_batch_requests = 64;

/// What a session needs next, once its output has been sent.
enum class Need : std::uint8_t {
  request,       // It is idle.
  rest_of_head,  // Or the rest of a body that it skips.
  turn,          // It has more to answer or to send.
  wakeup,        // It waits for the disk or a background job.
  time,          // It keeps its own deadlines: give it a turn at next_deadline() at the latest.
  close,         // The client may still be sending.
  close_now,     // The client has said that it is done.
  abort,         // A reply cannot be completed, and only a close can tell the client so.
};

enum class Mode : std::uint8_t {
  normal,
  hand_over,  // Start no further request: the connection is about to move to another worker.
  wind_down,  // Close after the requests that have arrived.
};

/// The circumstances in which a session is asked to answer.
struct Turn {
  TimePoint now;
  Mode mode = Mode::normal;
  Duration grace{};  // While winding down: how long to wait for the client.
  bool input_ended = false;
  std::size_t max_pipelined = max_batch_requests;  // How many HTTP/1 requests to answer at once.
};

/// What closing a session would free, besides its own buffers.
struct Holdings {
  std::size_t body_memory = 0;
  std::size_t files = 0;
  bool waits_for_server = false;  // If so, its delay is not the client's doing.
};

/// The protocol of one connection: bytes in, output queue out. It knows no socket.
class Session : Pinned {
 public:
  virtual ~Session() = default;

  virtual bool wants_input() const = 0;
  /// Only takes the bytes in. No file may be looked up until all connections have been read.
  virtual void receive(std::string_view bytes, TimePoint now) = 0;
  /// Queues one turn's share of replies.
  virtual void answer(const Turn& turn) = 0;
  OutputQueue& output() { return output_; }
  /// The body that follows the output, if sendfile is to send it.
  virtual Body* unframed_body() { return nullptr; }
  /// Finishes the exchanges whose replies have left the queue.
  /// Returns whether requests have got further, as opposed to mere chatter.
  virtual bool report_sent() = 0;

  virtual Need need() const = 0;
  virtual TimePoint next_deadline() const = 0;
  /// Gives up on what need() waits for, with a last word if one is owed.
  virtual void time_out() = 0;
  /// Finishes all exchanges as far as they got. `undelivered` of the bytes that left the output
  /// have not reached the client. Returns whether those all belong to a reply that is cut short,
  /// and so have no use.
  virtual bool abandon(std::uint64_t undelivered) = 0;
  /// Whether it can be given up while it needs a request, and a new one made for the next.
  virtual bool is_stateless_when_idle() const { return false; }
  /// The bytes with which another process could take over. Nothing if none could just now.
  virtual std::optional<std::string_view> input_to_hand_over() const { return std::nullopt; }

  /// The buffers that it holds for work in progress.
  virtual std::size_t memory_size() const = 0;
  virtual Holdings holdings() const = 0;

 protected:
  OutputQueue output_;
};

}  // namespace baton::protocol
