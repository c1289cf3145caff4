#include "server/protocol/http2/session.hpp"

#include <algorithm>

namespace baton::protocol::http2 {
namespace {

using State = Stream::State;

// A client that does not read its replies gets to ask for no more.
constexpr std::size_t max_unsent_output = 64 * 1024;
constexpr std::string_view goaway_ping = "goodbye.";
// It tells Chromium itself from a proxy that passes on its headers.
constexpr std::int64_t window_of_chromium = 6 * 1024 * 1024;

/// RFC 7540's priorities are ignored: browsers chain their streams so that one starves the rest.
void skip_old_priority(std::string_view& payload, std::uint32_t stream_id) {
  require(payload.size() >= 5, "a priority is cut short", ErrorCode::frame_size_error);
  require(take_31_bits(payload) != stream_id, "a stream depends on itself");
  payload.remove_prefix(1);
}

}  // namespace

Session::Session(Handler& handler, const config::Limits& limits, StreamPool& pool)
    : handler_(handler),
      limits_(limits),
      framing_(handler, output_),
      streams_(handler, limits, pool, framing_, flood_guard_) {
  streams_.set_connection_window(default_window);
  append_settings(output_,
                  {{Setting::max_concurrent_streams, max_streams},
                   {Setting::max_header_list_size, static_cast<std::uint32_t>(limits.header_size)},
                   {Setting::no_rfc7540_priorities, 1}});
}

bool Session::wants_input() const {
  return phase_ != Phase::ended && output_.size() < max_unsent_output;
}

void Session::receive(std::string_view bytes, TimePoint now) {
  now_ = now;
  flood_guard_.note_read(now);
  try {
    while (const std::optional<Frame> frame = reader_.next(bytes)) handle(*frame);
  } catch (const ConnectionError& error) {
    fail(error);
  } catch (const Flood& flood) {
    fail({ErrorCode::enhance_your_calm, flood.detail, CloseReason::flood});
  }
}

void Session::handle(const Frame& frame) {
  if (phase_ == Phase::awaiting_settings) {
    require(frame.type == FrameType::settings && !frame.has(flag::ack),
            "the first frame is not SETTINGS");
    phase_ = Phase::open;
  }
  require(block_ ? frame.type == FrameType::continuation && frame.stream_id == block_->stream_id
                 : frame.type != FrameType::continuation,
          "a field block is interrupted, or continued after its end");
  if (frame.type == FrameType::window_update) return on_window_update(frame);
  flood_guard_.charge_frame();
  switch (std::string_view payload = frame.payload; frame.type) {
    case FrameType::headers:
      return on_headers(frame);
    case FrameType::continuation:
      return decode(payload, frame.has(flag::end_headers));
    case FrameType::data:
      return on_data(frame);
    case FrameType::reset_stream:
      return on_reset(frame);
    case FrameType::settings:
      return on_settings(frame);
    case FrameType::ping:
      return on_ping(frame);
    case FrameType::priority:
      return skip_old_priority(payload, frame.stream_id);
    case FrameType::priority_update:
      return on_priority_update(frame);
    case FrameType::push_promise:
      throw ConnectionError{ErrorCode::protocol_error, "a client cannot push"};
    default:
      // Unknown types are ignored (§5.5). A client that sends GOAWAY closes when it is ready.
      return;
  }
}

/// Null if the frame's stream is closed. Throws if it was never opened (§5.1).
Stream* Session::stream_of(const Frame& frame) const {
  require(frame.stream_id % 2 == 1 && frame.stream_id <= last_seen_id_,
          "a frame is on a stream that has not been opened");
  return streams_.find(frame.stream_id);
}

void Session::reset(std::uint32_t id, ErrorCode code, CloseReason reason, std::string_view detail) {
  handler_.report_close(Closed::stream, reason, detail);
  Stream* stream = streams_.find(id);
  framing_.reset(id, stream, code);
  if (stream != nullptr) streams_.close(*stream);
}

/// A stream error (§5.4.2).
void Session::reject(std::uint32_t stream_id, ErrorCode code, std::string_view detail) {
  reset(stream_id, code, CloseReason::protocol_error, detail);
  flood_guard_.charge_wasted_stream();
}

void Session::on_headers(const Frame& frame) {
  std::string_view fragment = frame.unpadded();
  const std::uint32_t id = frame.stream_id;
  if (frame.has(flag::priority)) skip_old_priority(fragment, id);
  require(id % 2 == 1, "a client's streams have odd numbers");
  if (id > last_seen_id_) {
    open_stream(id);
  } else if (streams_.find(id) == nullptr && !framing_.may_have_frames_in_flight(id)) {
    throw ConnectionError{
        id == last_seen_id_ ? ErrorCode::stream_closed : ErrorCode::protocol_error,
        "a stream's number is used again, or out of order"};
  }
  // Even without a stream the block is decoded, since it changes the connection's HPACK table.
  block_ = {.stream_id = id, .ends_stream = frame.has(flag::end_stream), .since = now_};
  decode(fragment, frame.has(flag::end_headers));
}

void Session::open_stream(std::uint32_t id) {
  last_seen_id_ = id;
  if (phase_ == Phase::finishing) return framing_.ignore(id);
  if (streams_.open_count() >= max_streams) {
    return reset(id, ErrorCode::refused_stream, CloseReason::too_many_streams, {});
  }
  last_accepted_id_ = id;
  streams_.open(id, now_).window = initial_window_;
}

void Session::decode(std::string_view fragment, bool is_last) {
  FieldBlock& block = block_.value();
  Stream* stream = streams_.find(block.stream_id);
  const bool is_head = stream != nullptr && stream->state == State::head;
  block.encoded_size += fragment.size();
  while (const auto field = decoder_.next(fragment, is_last)) {
    block.decoded_size += field->name.size() + field->value.size() + field_overhead;
    block.has_pseudo_header = block.has_pseudo_header || field->name.starts_with(':');
    if (block.decoded_size > max_head_excess_factor * limits_.header_size) {
      throw Flood{"a head is far past limits.header_size"};
    }
    if (is_head && block.decoded_size <= limits_.header_size) {
      stream->head.add(field->name, field->value);
    }
  }
  if (!is_last) return;
  if (stream != nullptr) is_head ? end_head(*stream, block) : end_trailers(*stream, block);
  block_.reset();
}

void Session::end_head(Stream& stream, const FieldBlock& block) {
  stream.exchange.request.version = "HTTP/2.0";
  const std::string_view fault = streams_.end_head(stream, block.decoded_size, now_);
  if (!fault.empty()) return reject(id_of(stream), ErrorCode::protocol_error, fault);
  if (block.ends_stream) end_request(stream);
}

void Session::end_trailers(Stream& stream, const FieldBlock& block) {
  if (stream.request_ended) {
    return reject(id_of(stream), ErrorCode::stream_closed,
                  "fields come after the end of a request");
  }
  if (!block.ends_stream || block.has_pseudo_header) {
    return reject(id_of(stream), ErrorCode::protocol_error, "the trailers are malformed");
  }
  end_request(stream);
}

/// The connection gets its window back at once, for the sake of other streams. A stream gets more
/// only if it is forwarded.
void Session::on_data(const Frame& frame) {
  Stream* stream = stream_of(frame);
  const std::string_view bytes = frame.unpadded();
  if (!frame.payload.empty()) {
    append_window_update(output_, 0, static_cast<std::uint32_t>(frame.payload.size()));
  }
  if (stream == nullptr && framing_.may_have_frames_in_flight(frame.stream_id)) return;
  if (stream == nullptr || stream->request_ended) {
    return reject(frame.stream_id, ErrorCode::stream_closed, "data comes after a request's end");
  }
  const std::string_view fault = streams_.receive_body(*stream, bytes, frame.payload.size());
  if (!fault.empty()) return reject(frame.stream_id, ErrorCode::protocol_error, fault);
  if (stream->upload_window < 0)
    return reject(frame.stream_id, ErrorCode::flow_control_error, "data overflows its window");
  if (frame.has(flag::end_stream)) end_request(*stream);
}

void Session::end_request(Stream& stream) {
  const std::string_view fault = streams_.end_request(stream);
  if (!fault.empty()) reject(id_of(stream), ErrorCode::protocol_error, fault);
}

void Session::on_reset(const Frame& frame) {
  if (Stream* stream = stream_of(frame)) streams_.cancel(*stream);
}

void Session::on_settings(const Frame& frame) {
  if (frame.has(flag::ack)) return;
  // A client has a use for a few settings. Each one may cost a pass over all streams.
  constexpr std::size_t max_settings = 32;
  require(frame.payload.size() <= 6 * max_settings, "a frame has too many settings",
          ErrorCode::enhance_your_calm);
  for (std::string_view rest = frame.payload; !rest.empty();) {
    const auto setting = static_cast<Setting>(take_number(rest, 2));
    apply_setting(setting, take_number(rest, 4));
  }
  append_frame(output_, FrameType::settings, flag::ack, 0, {});
}

/// §6.5.2.
void Session::apply_setting(Setting setting, std::uint32_t value) {
  switch (setting) {
    case Setting::header_table_size:
      return framing_.limit_header_table(value);
    case Setting::initial_window_size:
      return set_initial_window(value);
    case Setting::frame_size:
      return require(value >= max_frame_size && value < 1U << 24, "a frame size is out of range");
    case Setting::enable_push:
    case Setting::no_rfc7540_priorities:
      return require(value <= 1, "a setting is neither 0 nor 1");
    default:
      return;
  }
}

/// §6.9.2.
void Session::set_initial_window(std::int64_t size) {
  require(size <= max_window, "the initial window is too large", ErrorCode::flow_control_error);
  for (const auto& stream : streams_.all()) {
    if (stream->state == State::closed) continue;
    streams_.set_window(*stream, stream->window + size - initial_window_);
    require(stream->window <= max_window, "a window overflows", ErrorCode::flow_control_error);
  }
  initial_window_ = size;
}

void Session::on_ping(const Frame& frame) {
  if (!frame.has(flag::ack)) {
    append_frame(output_, FrameType::ping, flag::ack, 0, frame.payload);
  } else if (phase_ == Phase::goaway_announced && frame.payload == goaway_ping) {
    phase_ = Phase::goaway_acknowledged;
  }
}

void Session::on_window_update(const Frame& frame) {
  std::string_view payload = frame.payload;
  const std::uint32_t increment = take_31_bits(payload);
  require(increment != 0, "a window is widened by 0");
  flood_guard_.charge_window_update(increment);
  if (frame.stream_id == 0) {
    streams_.set_connection_window(streams_.connection_window() + increment);
    return require(streams_.connection_window() <= max_window, "a window overflows",
                   ErrorCode::flow_control_error);
  }
  Stream* stream = stream_of(frame);
  if (stream == nullptr) return;
  stream->window += increment;
  if (stream->window > max_window) {
    reject(frame.stream_id, ErrorCode::flow_control_error, "a window overflows");
  }
}

/// RFC 9218 §7.1.
void Session::on_priority_update(const Frame& frame) {
  std::string_view payload = frame.payload;
  const std::uint32_t id = take_31_bits(payload);
  require(id % 2 == 1, "a priority is for a stream that no client can open");
  Priority priority;
  priority.read(payload);
  if (id > last_seen_id_ || streams_.find(id) != nullptr) streams_.prioritise(id, priority);
}

void Session::answer(const Turn& turn) {
  if (phase_ == Phase::ended) return;
  now_ = turn.now;
  input_ended_ = turn.input_ended;
  // A field block cannot be skipped, so the whole connection has to go.
  if (block_ && now_ >= block_->since + limits_.header_timeout) {
    return fail({ErrorCode::no_error, {}, CloseReason::header_timeout});
  }
  streams_.answer(now_);
  if (turn.mode == Mode::wind_down) wind_down(turn);
}

/// Most clients lose least if they are warned first (§6.8). Chromium, though, fails a request that
/// it is about to send if a GOAWAY leaves any stream open, as a warning does. It repeats every
/// request that is refused, so it gets just the last GOAWAY, at a moment when no stream is open.
void Session::wind_down(const Turn& turn) {
  if (phase_ == Phase::finishing) return;
  goaway_deadline_ = std::min(goaway_deadline_, turn.now + turn.grace);
  if (initial_window_ == window_of_chromium) {
    const bool is_time = streams_.open_count() == 0 || turn.now >= goaway_deadline_;
    if (is_time) go_away(ErrorCode::no_error, Phase::finishing);
  } else if (phase_ < Phase::goaway_announced) {
    phase_ = Phase::goaway_announced;
    append_goaway(output_, max_stream_id, ErrorCode::no_error);
    append_frame(output_, FrameType::ping, 0, 0, goaway_ping);
  } else if (phase_ == Phase::goaway_acknowledged || turn.now >= goaway_deadline_) {
    go_away(ErrorCode::no_error, Phase::finishing);
  }
}

void Session::go_away(ErrorCode code, Phase next) {
  append_goaway(output_, last_accepted_id_, code);
  phase_ = next;
  goaway_deadline_ = TimePoint::max();
}

void Session::fail(const ConnectionError& error) {
  handler_.report_close(Closed::connection, error.reason, error.detail);
  go_away(error.code, Phase::ended);
}

Need Session::need() const {
  if (phase_ == Phase::ended) return Need::close;
  if (streams_.has_more()) return Need::turn;
  const bool is_idle = streams_.open_count() == 0;
  if (input_ended_ || (phase_ == Phase::finishing && is_idle)) return Need::close;
  return is_idle && !block_ && phase_ <= Phase::open ? Need::request : Need::time;
}

TimePoint Session::next_deadline() const {
  const TimePoint head_deadline =
      block_ ? block_->since + limits_.header_timeout : TimePoint::max();
  return std::min({streams_.next_deadline(), head_deadline, goaway_deadline_});
}

/// There is no telling which streams the undelivered bytes belong to.
bool Session::abandon(std::uint64_t /*undelivered*/) {
  phase_ = Phase::ended;
  streams_.abandon();
  output_.clear();
  return false;
}

std::size_t Session::memory_size() const {
  return reader_.memory_size() + (block_ ? block_->encoded_size : 0) + streams_.memory_size() +
         output_.memory_size();
}

Holdings Session::holdings() const {
  Holdings all = streams_.holdings();
  all.body_memory += output_.pinned_size();
  return all;
}

}  // namespace baton::protocol::http2
