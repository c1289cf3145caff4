#include "server/protocol/http3/session.hpp"

#include <algorithm>

namespace baton::protocol::http3 {
namespace {

constexpr std::uint64_t highest_request_id = (1ULL << 62) - 4;
constexpr Duration longest_wait_for_lull = 400ms;

std::int64_t less_unsent(std::uint64_t window, std::size_t unsent) {
  return static_cast<std::int64_t>(window) - static_cast<std::int64_t>(unsent);
}

}  // namespace

Session::Session(Handler& handler, const config::Limits& limits, Workspace& workspace, Quic& quic,
                 QuicStreams& quic_streams)
    : handler_(handler),
      limits_(limits),
      decoder_(workspace.decoder),
      quic_(quic),
      quic_streams_(quic_streams),
      framing_(handler, quic, quic_streams),
      streams_(handler, limits, workspace.streams, framing_, flood_guard_),
      control_(quic, quic_streams, flood_guard_, limits.header_size,
               [this](std::uint64_t id, Priority priority) { streams_.prioritise(id, priority); }) {
}

void Session::receive(QuicStream& from, std::string_view bytes, bool is_last, TimePoint now) {
  now_ = now;
  flood_guard_.note_read(now);
  if (!from.is_request()) {
    control_.receive(from, bytes);
    if (is_last) control_.note_end(from);
    return;
  }
  if (!std::exchange(from.has_begun, true)) open(from);
  std::size_t framing = bytes.size();
  while (const auto frame = from.reader.next(bytes, max_head_excess_factor * limits_.header_size)) {
    if (frame->type == FrameType::data) framing -= frame->payload.size();
    handle(from, *frame);
  }
  // A body gets more window only if it is forwarded.
  is_last ? on_end(from) : quic_.widen(from.id, framing);
}

void Session::open(QuicStream& from) {
  if (phase_ >= Phase::finishing && from.id >= next_id_)
    return framing_.reset(from.id, ErrorCode::request_rejected);
  next_id_ = std::max(next_id_, from.id + 4);
  ++accepted_count_;
  if (phase_ == Phase::awaiting_lull) await_lull();
  streams_.open(from.id, now_);
}

void Session::handle(QuicStream& from, const Frame& frame) {
  // A body comes in a part for each packet, and its window bounds it.
  if (frame.type != FrameType::data || frame.payload.empty()) flood_guard_.charge_frame();
  const bool is_of_message = frame.type == FrameType::headers || frame.type == FrameType::data;
  const bool is_of_control = frame.type == FrameType::settings || frame.type == FrameType::goaway ||
                             frame.type == FrameType::cancel_push ||
                             frame.type == FrameType::max_push_id ||
                             frame.type == FrameType::priority_update;
  require(!is_of_control && !is_forbidden(frame.type) && !(is_of_message && from.has_trailers) &&
              (from.has_head || frame.type != FrameType::data),
          "a frame is out of place in a request", ErrorCode::frame_unexpected);
  Stream* stream = streams_.find(from.id);
  if (frame.type == FrameType::headers) from.has_trailers = std::exchange(from.has_head, true);
  if (stream == nullptr || !is_of_message) return;
  if (frame.type == FrameType::data) return on_data(*stream, frame.payload);
  if (!from.has_trailers) return on_head(*stream, frame.payload);
  decode(frame.payload, nullptr);
}

std::size_t Session::decode(std::string_view section, RequestHead* head) {
  struct {
    std::size_t size, limit;
    RequestHead* head;
  } taken{0, limits_.header_size, head};
  const bool fits =
      decoder_.decode(section, [&taken](std::string_view name, std::string_view value) {
        taken.size += name.size() + value.size() + field_overhead;
        if (taken.size > max_head_excess_factor * taken.limit)
          throw Flood{"a head is far past limits.header_size"};
        if (taken.head != nullptr && taken.size <= taken.limit) taken.head->add(name, value);
      });
  return fits ? taken.size : SIZE_MAX;
}

void Session::on_head(Stream& stream, std::string_view section) {
  const std::size_t size = decode(section, &stream.head);
  stream.exchange.request.version = "HTTP/3.0";
  const std::string_view fault = streams_.end_head(stream, size, now_);
  if (!fault.empty()) reject(stream, ErrorCode::message_error, fault);
}

void Session::on_data(Stream& stream, std::string_view bytes) {
  const std::string_view fault = streams_.receive_body(stream, bytes, bytes.size());
  if (!fault.empty()) reject(stream, ErrorCode::message_error, fault);
}

void Session::on_end(const QuicStream& from) {
  require(from.reader.is_between_frames(), "a stream ends within a frame", ErrorCode::frame_error);
  Stream* stream = streams_.find(from.id);
  if (stream == nullptr) return;
  if (!from.has_head)
    return reject(*stream, ErrorCode::request_incomplete, "a request has no head");
  const std::string_view fault = streams_.end_request(*stream);
  if (!fault.empty()) reject(*stream, ErrorCode::message_error, fault);
}

/// A stream error (§8).
void Session::reject(Stream& stream, ErrorCode code, std::string_view detail) {
  handler_.report_close(Closed::stream, CloseReason::protocol_error, detail);
  framing_.reset(stream.id, code);
  streams_.close(stream);
  flood_guard_.charge_wasted_stream();
}

/// A client that has its whole reply may give up only its upload (§4.1).
void Session::note_reset(const QuicStream& from) {
  if (!from.is_request()) return control_.note_end(from);
  Stream* stream = streams_.find(from.id);
  if (stream != nullptr && stream->request_ended) return;
  if (!from.output_ends) quic_.stop_writing(from.id, ErrorCode::request_cancelled);
  if (stream != nullptr) streams_.cancel(*stream);
}

void Session::note_close(const QuicStream& from) {
  if (!from.is_request()) return control_.note_end(from);
  if (Stream* stream = streams_.find(from.id)) streams_.cancel(*stream);
  if (!from.has_head) flood_guard_.charge_wasted_stream();
}

bool Session::answer(TimePoint now) {
  now_ = now;
  if (phase_ != Phase::open) follow_goaway();
  update_windows();
  streams_.answer(now, phase_ == Phase::awaiting_lull);
  return streams_.report_sent();
}

void Session::update_windows() {
  streams_.set_connection_window(less_unsent(quic_.connection_window(), quic_streams_.unsent()));
  for (const auto& stream : streams_.all()) {
    const QuicStream* out = quic_streams_.find(stream->id);
    const bool is_open = out != nullptr && !out->is_blocked;
    streams_.set_window(*stream,
                        is_open ? less_unsent(quic_.window_of(out->id), out->output.unsent()) : 0);
  }
}

void Session::wind_down(Duration grace, TimePoint now) {
  grace_ = grace;
  if (phase_ != Phase::finished) goaway_deadline_ = std::min(goaway_deadline_, now + grace);
  if (phase_ != Phase::open) return;
  phase_ = Phase::awaiting_lull;
  now_ = now;
  latest_lull_ = now + longest_wait_for_lull;
  await_lull();
}

/// Chromium fails a request that it is about to send when a GOAWAY comes. A page mostly makes a
/// request because it has just had a reply, so the GOAWAY waits until none has had one for a
/// moment.
void Session::await_lull() {
  goaway_deadline_ = std::min(now_ + 2 * quic_.probe_timeout(), latest_lull_);
}

/// A client acknowledges a packet before it has acted on it, so requests may still follow for a
/// moment.
void Session::follow_goaway() {
  if (phase_ == Phase::awaiting_lull) {
    if (now_ < goaway_deadline_) return;
    phase_ = Phase::goaway_announced;
    goaway_deadline_ = now_ + grace_;
    control_.go_away(highest_request_id);
  } else if (phase_ == Phase::goaway_announced) {
    if (control_.is_delivered())
      goaway_deadline_ = std::min(goaway_deadline_, now_ + 2 * quic_.probe_timeout());
    if (now_ < goaway_deadline_) return;
    phase_ = Phase::finishing;
    goaway_deadline_ = now_ + std::min(grace_, 3 * quic_.probe_timeout());
    control_.go_away(next_id_);
  } else if (now_ >= goaway_deadline_ ||
             (control_.is_delivered() && 4 * accepted_count_ == next_id_)) {
    phase_ = Phase::finished;
    goaway_deadline_ = TimePoint::max();
  }
}

}  // namespace baton::protocol::http3
