#include "server/protocol/http1/session.hpp"

#include <algorithm>

#include "core/invariant.hpp"
#include "core/text.hpp"
#include "server/ipc/handover.hpp"

namespace baton::protocol::http1 {
namespace {

// No request that we serve has a use for a body. Past this, closing is cheaper than reading it.
constexpr std::uint64_t max_skipped_body = 1024 * 1024;

void append_status_line(int status, OutputQueue& output) {
  if (status == 200) return output.append("HTTP/1.1 200 OK\r\n");
  output.append("HTTP/1.1 ");
  output.append(std::to_string(status) + ' ');
  output.append(http::reason_phrase(status));
  output.append("\r\n");
}

}  // namespace

void Session::start(Handler& handler, std::size_t max_head_size) {
  handler_ = &handler;
  max_head_size_ = max_head_size;
  reported_position_ = output_.sent();
}

void Session::receive(std::string_view bytes, TimePoint /*now*/) {
  invariant(slots_.empty(), "the input moves only while no request points into it");
  input_.erase(0, std::exchange(consumed_, 0));
  input_ += bytes;
  starved_ = false;
}

void Session::answer(const Turn& turn) {
  turn_ = turn;
  // This may be the turn for which the disk woke us, and it will not do so again.
  if (!output_.empty()) return body_.forget_disk_stall();
  if (is_parked() && !slots_.back().exchange.context.wait.waiting()) respond();
  for (queue_body(); may_start_request(); queue_body()) {
    skip_to_next_head();
    const bool leaves_the_rest =
        turn.mode == Mode::hand_over && unread().size() <= ipc::max_handover_input;
    if (is_starved() || leaves_the_rest) break;
    start_request();
  }
}

bool Session::may_start_request() const {
  return !is_parked() && !closing_ && body_.left() == 0 && slots_.size() < turn_.max_pipelined &&
         output_.size() < max_batch_bytes;
}

void Session::skip_to_next_head() {
  const std::size_t skipped = std::min<std::uint64_t>(body_to_skip_, unread().size());
  consumed_ += skipped;
  body_to_skip_ -= skipped;
  // Empty lines before a request are allowed (RFC 9112 §2.2).
  while (unread().starts_with('\r') || unread().starts_with('\n')) ++consumed_;
}

void Session::start_request() {
  const HeadScanner::Result scanned = scanner_.scan(unread(), max_head_size_);
  starved_ = scanned.size == 0 && scanned.error == 0;
  if (starved_) return;
  Slot& slot = slots_.emplace_back();
  if (scanned.error != 0) {
    split_request_line(unread().substr(0, max_head_size_), slot.exchange.request);
    return refuse_head(scanned.error);
  }
  std::string_view head = unread().substr(0, scanned.size);
  if (scanned.has_bare_line_feeds) head = mended_head_ = with_carriage_returns(head);
  const Framing framing = parse_head(head, slot.exchange.request);
  if (framing.error != 0) return refuse_head(framing.error);
  const bool has_body = framing.body_is_open_ended || framing.body_size > 0;
  // A proxy may have split such a head differently, so nothing that follows it can be trusted.
  if (scanned.has_bare_line_feeds && has_body) return refuse_head(400);
  consumed_ += scanned.size;
  const bool can_skip = !framing.body_is_open_ended && framing.body_size <= max_skipped_body;
  slot.keep_alive = framing.keep_alive && can_skip && !scanned.has_bare_line_feeds;
  body_to_skip_ = can_skip ? framing.body_size : 0;
  if (!framing.keep_alive && !has_body && unread().empty()) closing_ = Ending::close_now;
  if (!can_skip) handler_->report_close(Closed::connection, CloseReason::request_body, {});
  respond();
}

void Session::respond() {
  if (http::Response* response = handler_->respond(slots_.back().exchange)) queue_head(*response);
}

void Session::refuse(int status) {
  slots_.back().keep_alive = false;
  queue_head(handler_->refuse(slots_.back().exchange, status));
}

void Session::refuse_head(int status) {
  handler_->report_close(Closed::connection, CloseReason::bad_request, http::reason_phrase(status));
  refuse(status);
}

void Session::queue_head(http::Response& response) {
  Slot& slot = slots_.back();
  slot.is_answered = true;
  const bool is_last =
      turn_.mode == Mode::wind_down && unread().find("\r\n\r\n") == std::string_view::npos;
  if ((!slot.keep_alive || is_last) && !closing_) closing_ = Ending::close;
  append_status_line(response.status, output_);
  output_.append(response.fields);
  if (closing_) {
    output_.append("Connection: close\r\n");
  } else if (slot.exchange.request.version == "HTTP/1.0") {
    output_.append("Connection: keep-alive\r\n");
  }
  output_.append("\r\n");
  body_.start(response, *handler_);
  slot.body_start = output_.appended();
  slot.body_end = slot.body_start + body_.left();
}

/// Queues as much of the body as costs no memory, or as the socket will take.
void Session::queue_body() {
  while (body_.left() > 0) {
    std::uint64_t wanted = body_.left();
    if (!handler_->sends_in_place() || body_.next_is_in_file()) {
      if (handler_->sends_in_place() && body_.next_slice()) return;
      const std::size_t room =
          handler_->room(std::min<std::uint64_t>(output_.size() + wanted, max_batch_bytes));
      wanted = room - std::min(room, output_.size());
    }
    const std::uint64_t count = body_.available(wanted, turn_.now);
    if (count == 0 || !body_.queue(output_, {}, count, turn_.now)) return;
  }
}

bool Session::report_sent() {
  if (const auto failure = body_.failure(); failure && closing_ != Ending::abort) {
    closing_ = Ending::abort;
    handler_->report_close(Closed::connection, *failure, slots_.back().exchange.request.target);
  }
  for (; finished_ < slots_.size(); ++finished_) {
    const Slot& slot = slots_[finished_];
    if (!slot.is_answered || slot.body_end > output_.sent()) break;
    handler_->finish(slot.exchange, body_bytes_sent(slot));
  }
  if (finished_ == slots_.size()) {
    slots_.clear();
    finished_ = 0;
  }
  return std::exchange(reported_position_, output_.sent()) != output_.sent();
}

std::uint64_t Session::body_bytes_sent(const Slot& slot) const {
  return std::clamp(output_.sent(), slot.body_start, slot.body_end) - slot.body_start;
}

Need Session::need() const {
  if (closing_ == Ending::abort) return Need::abort;
  if (is_parked()) return slots_.back().exchange.context.wait.waiting() ? Need::wakeup : Need::turn;
  if (body_.stall() == Body::Stall::pace) return Need::time;
  if (body_.stall() == Body::Stall::disk) return Need::wakeup;
  if (body_.left() > 0) return Need::turn;
  if (closing_) return closing_ == Ending::close_now ? Need::close_now : Need::close;
  if (!is_starved()) return Need::turn;
  if (turn_.input_ended) return Need::close;
  return unread().empty() && body_to_skip_ == 0 ? Need::request : Need::rest_of_head;
}

void Session::time_out() {
  if (is_parked()) return refuse(503);
  closing_ = body_.left() > 0 ? Ending::abort : Ending::close;
  if (closing_ == Ending::abort || unread().empty()) return;
  split_request_line(unread(), slots_.emplace_back().exchange.request);
  refuse(408);
}

bool Session::abandon(std::uint64_t undelivered) {
  bool is_useless = false;
  for (const Slot& slot : std::span(slots_).subspan(finished_)) {
    if (!slot.is_answered) continue;
    // If more is undelivered than this body has sent, an earlier reply may be among it.
    const std::uint64_t sent = body_bytes_sent(slot);
    is_useless = is_useless || (sent > 0 && undelivered <= sent);
    handler_->finish(slot.exchange, sent - std::min(sent, undelivered));
  }
  body_.clear();
  slots_.clear();
  output_.clear();
  input_.clear();
  scanner_ = {};
  turn_ = {};
  closing_.reset();
  consumed_ = finished_ = body_to_skip_ = 0;
  starved_ = false;
  return is_useless;
}

std::optional<std::string_view> Session::input_to_hand_over() const {
  const bool is_between_requests = slots_.empty() && !closing_ && body_to_skip_ == 0;
  if (!is_between_requests || unread().size() > ipc::max_handover_input) return std::nullopt;
  return unread();
}

std::size_t Session::memory_size() const {
  return input_.capacity() + mended_head_.capacity() + slots_.capacity() * sizeof(Slot) +
         output_.memory_size();
}

Holdings Session::holdings() const {
  return {.body_memory = output_.pinned_size() + body_.pinned_size(),
          .files = body_.holds_file() ? 1U : 0U,
          .waits_for_server = need() == Need::wakeup};
}

}  // namespace baton::protocol::http1
