#include "server/protocol/http2.hpp"

#include <nghttp2/nghttp2.h>

#include <algorithm>

namespace baton::protocol {
namespace {

constexpr std::size_t max_spare_streams = 1024;
constexpr std::size_t max_spare_stream_size = 2048;

void append_32(std::string& out, std::uint32_t value) {
  for (int shift = 24; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

}  // namespace

Http2Session::Http2Session(const config::Limits& limits, Spares& spares)
    : limits_(limits),
      spares_(spares),
      native_(nullptr, nghttp2_session_del),
      credit_(http2::max_credit) {
  open();
}

void Http2Session::receive(std::string_view bytes, TimePoint now) {
  now_ = now;
  if (now - credited_at_ >= 1s) {
    charge(-http2::credit_per_second * ((now - credited_at_) / 1s));
    credited_at_ = now;
  }
  if (!charge(meter_.cost_of(bytes))) return fail(NGHTTP2_ENHANCE_YOUR_CALM);
  const ssize_t result = nghttp2_session_mem_recv(
      native_.get(), reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (result >= 0) return;
  fail(result == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_ENHANCE_YOUR_CALM);
}

bool Http2Session::charge(std::int64_t amount) {
  credit_ = std::min(credit_ - amount, http2::max_credit);
  return credit_ >= 0;
}

/// After a fatal error nghttp2 must not be asked to send, so this GOAWAY is made by hand (§6.8).
void Http2Session::fail(std::uint32_t error_code) {
  failed_ = true;
  std::string frame;
  append_32(frame, 8U << 8 | NGHTTP2_GOAWAY);
  frame += '\0';
  append_32(frame, 0);
  append_32(frame,
            static_cast<std::uint32_t>(nghttp2_session_get_last_proc_stream_id(native_.get())));
  append_32(frame, error_code);
  output_.append(frame);
}

Http2Stream& Http2Session::add_stream(std::int32_t id) {
  if (spares_.streams.empty()) spares_.streams.emplace_front();
  open_.splice(open_.end(), spares_.streams, spares_.streams.begin());
  Http2Stream& stream = open_.back();
  stream.place = std::prev(open_.end());
  stream.id = id;
  stream.since = now_;
  return stream;
}

void Http2Session::close_stream(Http2Stream& stream) {
  if (receiving_ == &stream) receiving_ = nullptr;
  stream.body.clear();
  stream.exchange.context.wait = {};
  // One that sent nothing need not wait for the output, which may be stuck.
  closed_.splice(stream.output_end == 0 ? closed_.begin() : closed_.end(), open_, stream.place);
}

void Http2Session::answer(Handler& handler, const Turn& turn) {
  if (failed_) return;
  now_ = turn.now;
  handler_ = &handler;
  for (Http2Stream& stream : open_) advance(stream, handler);
  if (turn.mode == Mode::wind_down) say_farewell(turn);
  has_more_output_ = true;
  if (output_.empty()) {
    fill_output(turn.is_frugal ? http2::frugal_queued_bytes : http2::max_queued_bytes);
  }
}

void Http2Session::advance(Http2Stream& stream, Handler& handler) {
  Exchange& exchange = stream.exchange;
  if (stream.state == State::ready && !exchange.context.wait.waiting()) {
    http::Response* response =
        stream.error != 0 ? &handler.refuse(exchange, stream.error) : handler.respond(exchange);
    if (response != nullptr) return submit(stream, *response);
  }
  if (deadline_of(stream) > now_) return;
  switch (stream.state) {
    case State::head:  // A header block cannot be skipped, so the connection has to go.
      nghttp2_session_terminate_session(native_.get(), NGHTTP2_NO_ERROR);
      return;
    case State::ready:
      return submit(stream, handler.refuse(exchange, 503));
    case State::sending:
      return cancel(stream, NGHTTP2_CANCEL);
    case State::paused:
      stream.state = State::sending;
      stream.since = now_;
      nghttp2_session_resume_data(native_.get(), stream.id);
      return;
    case State::done:  // The client is still sending a body that nobody wants (§8.1).
      return cancel(stream, NGHTTP2_NO_ERROR);
  }
}

TimePoint Http2Session::deadline_of(const Http2Stream& stream) const {
  if (stream.state == State::paused) return stream.body.resume_at();
  if (stream.state == State::ready) return stream.since + limits_.send_timeout;
  if (stream.state != State::sending) {
    return stream.since == TimePoint::max() ? stream.since : stream.since + limits_.header_timeout;
  }
  // With its own window open, it is only waiting for its turn.
  const bool is_open = nghttp2_session_get_stream_remote_window_size(native_.get(), stream.id) > 0;
  return (is_open ? std::max(stream.since, last_data_) : stream.since) + limits_.send_timeout;
}

void Http2Session::cancel(Http2Stream& stream, std::uint32_t error_code) {
  stream.state = State::done;
  stream.since = TimePoint::max();
  stream.body.clear();
  nghttp2_submit_rst_stream(native_.get(), NGHTTP2_FLAG_NONE, stream.id, error_code);
}

/// The two-step GOAWAY (§6.8). The answer to the PING proves that the client has seen the first,
/// so no request is still on its way when the second names the last stream.
void Http2Session::say_farewell(const Turn& turn) {
  if (farewell_ == Farewell::final) return;
  farewell_deadline_ = std::min(farewell_deadline_, turn.now + turn.grace);
  if (farewell_ == Farewell::none) {
    farewell_ = Farewell::announced;
    nghttp2_submit_shutdown_notice(native_.get());

  } else if (farewell_ == Farewell::heard || turn.now >= farewell_deadline_) {
    farewell_ = Farewell::final;
    farewell_deadline_ = TimePoint::max();
    nghttp2_submit_goaway(native_.get(), NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(native_.get()), NGHTTP2_NO_ERROR,
                          nullptr, 0);
  }
}

void Http2Session::fill_output(std::uint64_t max_size) {
  output_limit_ = max_size;
  output_.take_buffers_from(spares_.output);
  while (output_.size() < max_size) {
    const std::uint8_t* frame = nullptr;
    const ssize_t size = nghttp2_session_mem_send(native_.get(), &frame);
    if (size < 0) return fail(NGHTTP2_INTERNAL_ERROR);
    if (size == 0) break;
    output_.append({reinterpret_cast<const char*>(frame), static_cast<std::size_t>(size)});
  }
  has_more_output_ = output_.size() >= max_size;
  if (credit_ < 0) fail(NGHTTP2_ENHANCE_YOUR_CALM);
}

bool Http2Session::report_sent(Handler& handler) {
  while (!closed_.empty() && closed_.front().output_end <= output_.sent()) {
    finish_first_closed(handler);
  }
  if (output_.empty()) spares_.output.take_buffers_from(output_);
  return std::exchange(progressed_, false);
}

void Http2Session::finish_first_closed(Handler& handler) {
  Http2Stream& stream = closed_.front();
  if (stream.exchange.status != 0) {
    // Frames of several streams mingle, so after an abort this is a lower bound.
    const std::uint64_t unsent = stream.output_end - std::min(stream.output_end, output_.sent());
    handler.finish(stream.exchange,
                   stream.body_bytes_queued - std::min(stream.body_bytes_queued, unsent));
  }
  stream.clear();
  if (spares_.streams.size() < max_spare_streams && stream.buffer_size() <= max_spare_stream_size) {
    spares_.streams.splice(spares_.streams.begin(), closed_, closed_.begin());
  } else {
    closed_.pop_front();
  }
}

Need Http2Session::need() const {
  if (failed_ || (nghttp2_session_want_read(native_.get()) == 0 &&
                  nghttp2_session_want_write(native_.get()) == 0)) {
    return Need::close;
  }
  if (has_more_output_) return Need::turn;
  return open_.empty() && farewell_ == Farewell::none ? Need::request : Need::time;
}

bool Http2Session::has_parked_request() const {
  return std::any_of(open_.begin(), open_.end(),
                     [](const Http2Stream& stream) { return stream.state == State::ready; });
}

TimePoint Http2Session::next_deadline() const {
  TimePoint nearest = std::min(farewell_deadline_, now_ + limits_.send_timeout);
  for (const Http2Stream& stream : open_) nearest = std::min(nearest, deadline_of(stream));
  return nearest;
}

void Http2Session::time_out(Handler& /*handler*/) {
  nghttp2_session_terminate_session(native_.get(), NGHTTP2_NO_ERROR);
}

void Http2Session::abandon(Handler& handler) {
  failed_ = true;
  closed_.splice(closed_.end(), open_);
  while (!closed_.empty()) finish_first_closed(handler);
  output_.clear();
}

std::size_t Http2Session::buffer_size() const {
  // What nghttp2 keeps for each frame that waits, such as the answers to a flood of pings.
  constexpr std::size_t queued_frame_size = 200;
  std::size_t size = output_.capacity() +
                     queued_frame_size * nghttp2_session_get_outbound_queue_size(native_.get());
  for (const Streams* streams : {&open_, &closed_}) {
    for (const Http2Stream& stream : *streams) size += stream.buffer_size();
  }
  return size;
}

}  // namespace baton::protocol
