#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/protocol/http1/head.hpp"
#include "server/protocol/http1/request_body.hpp"
#include "server/protocol/session.hpp"

namespace baton::protocol::http1 {

/// HTTP/1.1 and 1.0 for one connection (RFC 9112).
/// After abandon() it can start() again, so it can serve another connection and keep its buffers.
class Session final : public protocol::Session {
 public:
  /// `handler` must stay until abandon().
  void start(Handler& handler, std::size_t max_head_size);

  bool wants_input() const override;
  void receive(std::string_view bytes, TimePoint now) override;
  void answer(const Turn& turn) override;
  Body* unframed_body() override { return !body_.is_over() ? &body_ : nullptr; }
  bool report_sent() override;
  Need need() const override;
  TimePoint next_deadline() const override;
  void time_out() override;
  bool abandon(std::uint64_t undelivered) override;
  bool is_stateless_when_idle() const override { return true; }
  std::optional<std::string_view> input_to_hand_over() const override;
  std::size_t memory_size() const override;
  Holdings holdings() const override;

 private:
  struct Slot {
    Exchange exchange;
    bool is_answered = false;
    bool keep_alive = false;
    // Positions in the output.
    std::uint64_t body_start = 0;
    std::uint64_t body_end = 0;
  };

  /// What the connection does after the replies so far.
  enum class Ending : std::uint8_t { close, close_now, abort };

  /// How the client learns where a backend's reply ends.
  enum class Delimiter : std::uint8_t { length, chunks, close };

  /// That of the last request, while it is being forwarded.
  http::Relay* relay() const {
    return has_forwarded_ ? slots_.back().exchange.context.relay.get() : nullptr;
  }
  std::string_view unread() const { return std::string_view(input_).substr(consumed_); }
  bool is_starved() const { return starved_ || unread().empty(); }
  bool is_parked() const { return !slots_.empty() && !slots_.back().is_answered; }
  bool may_start_request() const;
  void skip_to_next_head();
  void start_request();
  void respond();
  void refuse(int status);
  void refuse_head(int status);
  void queue_head(http::Response& response);
  void queue_body();
  void start_forwarding();
  void upload();
  void frame_relayed_body();
  void end_relayed_body();
  void close_unless_body_is_skipped();
  std::uint64_t body_bytes_sent(const Slot& slot) const;

  Handler* handler_ = nullptr;
  std::size_t max_head_size_ = 0;
  Turn turn_;

  std::string input_;
  std::size_t consumed_ = 0;
  RequestBody request_body_;
  std::string held_input_;      // What the requests point into, once one has been forwarded.
  bool has_forwarded_ = false;  // Then no request starts until all in `slots_` are finished.
  bool has_uploaded_ = false;   // Since the last report_sent().
  Delimiter delimiter_ = Delimiter::length;
  HeadScanner scanner_;
  std::string mended_head_;  // The last request's head, if its lines ended in a bare LF.
  bool starved_ = false;     // The unread input is not a whole head.

  std::vector<Slot> slots_;
  std::size_t finished_ = 0;
  Body body_;  // What the last reply has yet to queue.
  std::uint64_t reported_position_ = 0;
  std::optional<Ending> closing_;
};

}  // namespace baton::protocol::http1
