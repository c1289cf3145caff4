#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/protocol/body.hpp"
#include "server/protocol/http1_head.hpp"
#include "server/protocol/session.hpp"

namespace baton::protocol {

/// HTTP/1.1 and 1.0 for one connection (RFC 9112).
/// After abandon() it is as new, so it can serve another connection and keep its buffers.
class Http1Session final : public Session {
 public:
  explicit Http1Session(std::size_t max_head_size) : max_head_size_(max_head_size) {}

  /// Requests point into the input, so it can only grow while none is under way.
  bool wants_input() const override { return exchanges_.empty() && !closing_ && is_starved(); }
  void receive(std::string_view bytes, TimePoint now) override;
  void answer(Handler& handler, const Turn& turn) override;
  bool report_sent(Handler& handler) override;
  Need need() const override;
  bool has_parked_request() const override { return parked_; }
  TimePoint next_deadline() const override { return paced_body_.resume_at(); }
  void time_out(Handler& handler) override;
  void abandon(Handler& handler) override;
  std::size_t buffer_size() const override;

  /// Between requests: the bytes that another process needs to take over.
  std::optional<std::string_view> unanswered_input() const;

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
  Body paced_body_;  // What the last exchange has yet to queue.

  Mode mode_ = Mode::normal;
  bool starved_ = false;  // The unread input is not a whole head.
  bool parked_ = false;   // The last exchange has no response yet.
  bool progressed_ = false;
  bool closing_ = false;
  bool client_is_done_ = false;
};

}  // namespace baton::protocol
