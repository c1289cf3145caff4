#include "server/protocol/http1/session.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/invariant.hpp"
#include "core/text.hpp"
#include "server/ipc/handover.hpp"

namespace baton::protocol::http1 {
namespace {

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

/// Requests point into the input, so it cannot grow while any is under way. Forwarding moves them
/// out of it, since it needs the body, and must notice a client that leaves.
bool Session::wants_input() const {
  if (has_forwarded_) return relay() != nullptr && unread().empty();
  return slots_.empty() && !closing_ && is_starved();
}

void Session::receive(std::string_view bytes, TimePoint /*now*/) {
  invariant(slots_.empty() || has_forwarded_,
            "the input moves only while no request points into it");
  input_.erase(0, std::exchange(consumed_, 0));
  input_ += bytes;
  starved_ = false;
}

void Session::answer(const Turn& turn) {
  turn_ = turn;
  if (relay() != nullptr) upload();
  if (closing_ == Ending::abort) return;
  if (relay() != nullptr) relay()->receive();
  // This may be the turn for which the disk woke us, and it will not do so again.
  if (!output_.empty()) return body_.forget_disk_stall();
  if (is_parked() && !slots_.back().exchange.is_waiting()) respond();
  for (queue_body(); may_start_request(); queue_body()) {
    skip_to_next_head();
    const bool leaves_the_rest =
        turn.mode == Mode::hand_over && unread().size() <= ipc::max_handover_input;
    if (is_starved() || leaves_the_rest) break;
    start_request();
  }
}

bool Session::may_start_request() const {
  return !is_parked() && !closing_ && body_.is_over() && !has_forwarded_ &&
         slots_.size() < turn_.max_pipelined && output_.size() < max_batch_bytes;
}

void Session::skip_to_next_head() {
  consumed_ += request_body_.skip(unread().size());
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
  request_body_.start(framing);
  const bool has_body = !request_body_.is_over();
  // A proxy may have split such a head differently, so nothing that follows it can be trusted.
  if (scanned.has_bare_line_feeds && has_body) return refuse_head(400);
  consumed_ += scanned.size;
  slot.keep_alive = framing.keep_alive && !scanned.has_bare_line_feeds;
  if (!framing.keep_alive && !has_body && unread().empty()) closing_ = Ending::close_now;
  respond();
}

void Session::respond() {
  Exchange& exchange = slots_.back().exchange;
  if (http::Response* response = handler_->respond(exchange)) return queue_head(*response);
  if (exchange.context.relay && !has_forwarded_) start_forwarding();
}

void Session::start_forwarding() {
  has_forwarded_ = true;
  // A head is too long to lie inside a string object, so its bytes stay where they are.
  held_input_.swap(input_);
  input_.assign(held_input_, std::exchange(consumed_, 0));
  if (request_body_.invite()) output_.append("HTTP/1.1 100 Continue\r\n\r\n");
  request_body_.is_over() ? relay()->send({}, true) : upload();
}

void Session::upload() {
  if (!request_body_.is_over() && relay()->has_room()) {
    const auto count = request_body_.forward(unread(), *relay());
    if (!count && is_parked()) return refuse_head(400);
    if (!count) {
      closing_ = Ending::abort;
      handler_->report_close(Closed::connection, CloseReason::bad_request, "a chunk is malformed");
    }
    consumed_ += count.value_or(0);
    has_uploaded_ = has_uploaded_ || count > 0;
  }
  if (!turn_.input_ended || !unread().empty()) return;
  if (!request_body_.is_tunnel()) {
    closing_ = Ending::abort;  // As in other servers, a client that closes its side has left.
  } else if (relay()->has_room()) {
    request_body_.end_tunnel(*relay());
  }
}

void Session::close_unless_body_is_skipped() {
  if (request_body_.can_be_skipped() || !slots_.back().keep_alive) return;
  slots_.back().keep_alive = false;
  handler_->report_close(Closed::connection, CloseReason::request_body, {});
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
  close_unless_body_is_skipped();
  const bool is_last =
      turn_.mode == Mode::wind_down && unread().find("\r\n\r\n") == std::string_view::npos;
  if ((!slot.keep_alive || is_last) && !closing_) closing_ = Ending::close;
  append_status_line(response.status, output_);
  output_.append(response.fields);
  delimiter_ = Delimiter::length;
  if (response.relay != nullptr) frame_relayed_body();
  if (response.status == 101) {
    output_.append("Connection: Upgrade\r\nUpgrade: websocket\r\n");
  } else if (closing_) {
    output_.append("Connection: close\r\n");
  } else if (slot.exchange.request.version == "HTTP/1.0") {
    output_.append("Connection: keep-alive\r\n");
  }
  output_.append("\r\n");
  body_.start(response, *handler_);
  slot.body_start = output_.appended();
  slot.body_end = response.relay != nullptr ? UINT64_MAX : slot.body_start + body_.left();
}

void Session::frame_relayed_body() {
  const http::Relay::Head& head = *relay()->head();
  if (head.length) return;
  if (!head.is_tunnel() && slots_.back().exchange.request.version != "HTTP/1.0") {
    delimiter_ = Delimiter::chunks;
    return output_.append("Transfer-Encoding: chunked\r\n");
  }
  delimiter_ = Delimiter::close;
  closing_ = Ending::close;
  if (head.is_tunnel()) request_body_.become_tunnel();
}

void Session::end_relayed_body() {
  body_.clear();
  if (delimiter_ == Delimiter::chunks) output_.append("0\r\n\r\n");
  slots_.back().body_end = output_.appended();
  slots_.back().exchange.context.relay.reset();
}

/// Queues as much of the body as costs no memory, or as the socket will take.
void Session::queue_body() {
  while (body_.left() > 0) {
    std::uint64_t wanted = body_.left();
    if (!handler_->sends_in_place() || body_.next_is_in_file() || has_forwarded_) {
      if (handler_->sends_in_place() && body_.next_slice()) return;
      const std::size_t room =
          handler_->room(std::min<std::uint64_t>(output_.size() + wanted, max_batch_bytes));
      wanted = room - std::min(room, output_.size());
    }
    const std::uint64_t count = body_.available(wanted, turn_.now);
    const bool is_chunk = delimiter_ == Delimiter::chunks;
    if (count == 0 ||
        !body_.queue(output_, is_chunk ? fmt::format("{:x}\r\n", count) : "", count, turn_.now))
      return;
    if (is_chunk) output_.append("\r\n");
  }
  if (relay() != nullptr && !is_parked() && body_.ends_after(0)) end_relayed_body();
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
    has_forwarded_ = false;
  }
  const bool has_sent = std::exchange(reported_position_, output_.sent()) != output_.sent();
  return std::exchange(has_uploaded_, false) || has_sent;
}

std::uint64_t Session::body_bytes_sent(const Slot& slot) const {
  return std::clamp(output_.sent(), slot.body_start, slot.body_end) - slot.body_start;
}

Need Session::need() const {
  if (closing_ == Ending::abort) return Need::abort;
  if (is_parked() && slots_.back().exchange.context.wait.waiting()) return Need::wakeup;
  if (relay() != nullptr && !request_body_.is_over() && !unread().empty() && relay()->has_room())
    return Need::turn;
  if (is_parked()) return slots_.back().exchange.is_waiting() ? Need::time : Need::turn;
  if (body_.waits_for_backend()) return Need::time;
  if (body_.stall() == Body::Stall::pace) return Need::time;
  if (body_.stall() == Body::Stall::disk) return Need::wakeup;
  if (!body_.is_over()) return Need::turn;
  if (closing_) return closing_ == Ending::close_now ? Need::close_now : Need::close;
  if (!is_starved()) return Need::turn;
  if (turn_.input_ended) return Need::close;
  return unread().empty() && request_body_.is_over() ? Need::request : Need::rest_of_head;
}

/// A relay keeps its own time limits.
TimePoint Session::next_deadline() const {
  return body_.stall() == Body::Stall::pace ? body_.resume_at() : TimePoint::max();
}

void Session::time_out() {
  if (is_parked()) return refuse(503);
  closing_ = body_.is_over() ? Ending::close : Ending::abort;
  if (closing_ == Ending::abort || unread().empty()) return;
  split_request_line(unread(), slots_.emplace_back().exchange.request);
  refuse(408);
}

bool Session::abandon(std::uint64_t undelivered) {
  // Only a reset can tell the client that such a reply is not whole.
  bool is_useless = !body_.is_over() && delimiter_ == Delimiter::close;
  for (Slot& slot : std::span(slots_).subspan(finished_)) {
    const bool was_forwarded = slot.exchange.context.relay != nullptr;
    slot.exchange.cancel();
    if (!slot.is_answered && !was_forwarded) continue;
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
  request_body_.clear();
  consumed_ = finished_ = 0;
  starved_ = has_forwarded_ = false;
  return is_useless;
}

std::optional<std::string_view> Session::input_to_hand_over() const {
  const bool is_between_requests = slots_.empty() && !closing_ && request_body_.is_over();
  if (!is_between_requests || unread().size() > ipc::max_handover_input) return std::nullopt;
  return unread();
}

std::size_t Session::memory_size() const {
  return input_.capacity() + held_input_.capacity() +
         (relay() != nullptr ? relay()->memory_size() : 0) + mended_head_.capacity() +
         slots_.capacity() * sizeof(Slot) + output_.memory_size();
}

Holdings Session::holdings() const {
  return {.body_memory = output_.pinned_size() + body_.pinned_size(),
          .files = body_.holds_file() || relay() != nullptr ? 1U : 0U,
          .waits_for_server = need() == Need::wakeup || (is_parked() && request_body_.is_over())};
}

}  // namespace baton::protocol::http1
