#include "server/protocol/http1.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace baton::protocol {
namespace {

// One connection's share of a turn. Larger batches would delay the worker's other clients.
constexpr std::size_t max_batch_requests = 64;
constexpr std::uint64_t max_batch_bytes = 128 * 1024;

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

void Http1Session::receive(std::string_view bytes, TimePoint /*now*/) {
  input_.erase(0, std::exchange(consumed_, 0));
  input_ += bytes;
  starved_ = false;
}

void Http1Session::answer(Handler& handler, const Turn& turn) {
  if (!output_.empty()) return;
  mode_ = turn.mode;
  if (parked_ && !exchanges_.back().exchange.context.wait.waiting()) respond(handler);
  const std::size_t max_requests = turn.is_frugal ? 1 : max_batch_requests;
  while (!parked_ && !closing_ && paced_body_.left() == 0 && exchanges_.size() < max_requests &&
         output_.size() < max_batch_bytes) {
    skip_to_next_head();
    if (is_starved() || mode_ == Mode::hold) break;
    start_request(handler);
  }
  if (const std::uint64_t count = paced_body_.available(turn.now); count > 0) {
    paced_body_.move_to(&output_, count, turn.now);
    progressed_ = true;
  }
}

void Http1Session::skip_to_next_head() {
  const std::size_t skipped = std::min<std::uint64_t>(body_to_skip_, unread().size());
  consumed_ += skipped;
  body_to_skip_ -= skipped;
  // Empty lines before a request are allowed (RFC 9112 §2.2).
  while (unread().starts_with('\r') || unread().starts_with('\n')) ++consumed_;
}

void Http1Session::start_request(Handler& handler) {
  const HeadScanner::Result head = scanner_.scan(unread(), max_head_size_);
  starved_ = head.size == 0 && head.error == 0;
  if (starved_) return;
  Slot& slot = exchanges_.emplace_back();
  if (head.error != 0) {
    split_request_line(unread().substr(0, max_head_size_), slot.exchange.request);
    return refuse(handler, head.error);
  }
  const Framing framing = parse_head(unread().substr(0, head.size), slot.exchange.request);
  if (framing.error != 0) return refuse(handler, framing.error);
  consumed_ += head.size;
  const bool has_body = framing.body_is_open_ended || framing.body_size > 0;
  const bool can_skip = !framing.body_is_open_ended && framing.body_size <= max_skipped_body;
  slot.keep_alive = framing.keep_alive && can_skip;
  client_is_done_ = !framing.keep_alive && !has_body && unread().empty();
  body_to_skip_ = can_skip ? framing.body_size : 0;
  respond(handler);
}

void Http1Session::respond(Handler& handler) {
  http::Response* response = handler.respond(exchanges_.back().exchange);
  parked_ = response == nullptr;
  if (!parked_) queue(*response);
}

void Http1Session::refuse(Handler& handler, int status) {
  parked_ = false;
  exchanges_.back().keep_alive = false;
  queue(handler.refuse(exchanges_.back().exchange, status));
}

void Http1Session::queue(http::Response& response) {
  Slot& slot = exchanges_.back();
  closing_ = !slot.keep_alive ||
             (mode_ == Mode::wind_down && unread().find("\r\n\r\n") == std::string_view::npos);
  append_status_line(response.status, output_);
  output_.append(response.fields);
  if (closing_) {
    output_.append("Connection: close\r\n");
  } else if (slot.exchange.request.version == "HTTP/1.0") {
    output_.append("Connection: keep-alive\r\n");
  }
  output_.append("\r\n");
  slot.body_start = output_.appended();
  slot.body_end = slot.body_start + response.body_size();
  if (response.bytes_per_second != 0) return paced_body_.start(response);
  for (const Piece& piece : response.body) output_.append(piece);
  response.body.clear();  // Or the last file would stay open while the server is idle.
}

bool Http1Session::report_sent(Handler& handler) {
  const std::size_t answered = exchanges_.size() - (parked_ ? 1 : 0);
  while (finished_ < answered && exchanges_[finished_].body_end <= output_.sent()) {
    finish_next(handler);
    progressed_ = true;
  }
  if (finished_ == exchanges_.size()) {
    exchanges_.clear();
    finished_ = 0;
  }
  return std::exchange(progressed_, false);
}

void Http1Session::finish_next(Handler& handler) {
  const Slot& slot = exchanges_[finished_++];
  const std::uint64_t reached = std::clamp(output_.sent(), slot.body_start, slot.body_end);
  handler.finish(slot.exchange, reached - slot.body_start);
}

Need Http1Session::need() const {
  if (parked_) return exchanges_.back().exchange.context.wait.waiting() ? Need::wakeup : Need::turn;
  if (paced_body_.left() > 0) return Need::time;
  if (closing_) return client_is_done_ ? Need::close_now : Need::close;
  if (!is_starved()) return Need::turn;
  return unread().empty() && body_to_skip_ == 0 ? Need::request : Need::rest_of_head;
}

void Http1Session::time_out(Handler& handler) {
  if (parked_) return refuse(handler, 503);
  closing_ = true;
  if (unread().empty()) return;
  split_request_line(unread(), exchanges_.emplace_back().exchange.request);
  refuse(handler, 408);
}

void Http1Session::abandon(Handler& handler) {
  paced_body_.clear();
  if (parked_) exchanges_.pop_back();
  while (finished_ < exchanges_.size()) finish_next(handler);
  exchanges_.clear();
  output_.clear();
  input_.clear();
  scanner_ = {};
  consumed_ = finished_ = body_to_skip_ = 0;
  starved_ = parked_ = progressed_ = closing_ = client_is_done_ = false;
}

std::optional<std::string_view> Http1Session::unanswered_input() const {
  if (!exchanges_.empty() || closing_ || body_to_skip_ > 0) return std::nullopt;
  return unread();
}

std::size_t Http1Session::buffer_size() const {
  return input_.capacity() + exchanges_.capacity() * sizeof(Slot) + output_.capacity();
}

}  // namespace baton::protocol
