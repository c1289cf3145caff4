#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/protocol/http1_head.hpp"
#include "server/protocol/session.hpp"

namespace baton::protocol {

/// HTTP/1.1 and 1.0 for one connection: bytes in, output queue out.
/// An idle session has no state, so it can serve another connection next and keep its buffers.
class Http1Session {
 public:
  explicit Http1Session(std::size_t max_head_size) : max_head_size_(max_head_size) {}

  /// Requests point into the input, so it can only grow while none is under way.
  bool wants_input() const { return exchanges_.empty() && !closing_ && is_starved(); }
  void receive(std::string_view bytes);

  /// Queues the replies to one batch of requests. The output must be empty.
  void answer(Handler& handler);
  OutputQueue& output() { return output_; }
  /// Finishes the exchanges whose replies have left the queue. Returns whether there were any.
  bool report_sent(Handler& handler);
  Need need() const;

  /// Gives up on what need() waits for, with a reply if a request is owed one.
  void time_out(Handler& handler);
  /// Finishes all exchanges as far as they got, and makes the session as new.
  void reset(Handler& handler);

  enum class Mode : std::uint8_t {
    normal,
    hold,       // Start no further request: the connection is about to move.
    wind_down,  // Close after the requests that have arrived.
  };
  void set_mode(Mode mode) { mode_ = mode; }
  /// Between requests: the bytes that another process needs to take over.
  std::optional<std::string_view> unanswered_input() const;

  std::size_t buffer_size() const;

 private:
  struct Slot {
    Exchange exchange;
    bool keep_alive = false;
    // Positions in the output.
    std::uint64_t body_start = 0;
    std::uint64_t body_end = 0;
  };

  std::string_view unread() const { return std::string_view(input_).substr(consumed_); }
  bool is_starved() const { return starved_ || unread().empty(); }
  void skip_to_next_head();
  void start_request(Handler& handler);
  void respond(Handler& handler);
  void refuse(Handler& handler, int status);
  void queue(http::Response& response);
  void finish_next(Handler& handler);

  std::size_t max_head_size_;
  std::string input_;
  std::size_t consumed_ = 0;
  std::uint64_t body_to_skip_ = 0;
  HeadScanner scanner_;

  std::vector<Slot> exchanges_;
  std::size_t finished_ = 0;
  OutputQueue output_;

  Mode mode_ = Mode::normal;
  bool starved_ = false;  // The unread input is not a whole head.
  bool parked_ = false;   // The last exchange has no response yet.
  bool closing_ = false;
  bool client_is_done_ = false;
};

}  // namespace baton::protocol
