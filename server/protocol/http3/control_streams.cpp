#include "server/protocol/http3/control_streams.hpp"

namespace baton::protocol::http3 {
namespace {

constexpr std::size_t max_control_frame = 4096;
constexpr std::uint64_t max_field_section_size = 6;  // The setting's number.

std::uint64_t take_required(std::string_view& payload) {
  const std::optional<std::uint64_t> number = take_varint(payload);
  require(number.has_value(), "a frame is cut short", ErrorCode::frame_error);
  return *number;
}

/// None of the client's settings changes what we send (§7.2.4.1).
void check_settings(std::string_view payload) {
  while (!payload.empty()) {
    const std::uint64_t setting = take_required(payload);
    require(setting == 1 || setting > 5, "a setting belongs to HTTP/2", ErrorCode::settings_error);
    take_required(payload);
  }
}

}  // namespace

bool is_forbidden(FrameType type) {
  const auto number = static_cast<std::uint64_t>(type);
  return type == FrameType::push_promise || number == 2 || number == 6 || number == 8 ||
         number == 9;
}

ControlStreams::ControlStreams(Quic& quic, QuicStreams& streams, FloodGuard& flood_guard,
                               std::size_t header_size, OnPriority on_priority)
    : quic_(quic),
      streams_(streams),
      flood_guard_(flood_guard),
      on_priority_(std::move(on_priority)),
      own_(quic.open_own_stream()) {
  std::string bytes;
  append_varint(bytes, static_cast<std::uint64_t>(StreamType::control));
  own_.output.append(bytes);
  bytes.clear();
  append_varint(bytes, max_field_section_size);
  append_varint(bytes, header_size);
  queue(FrameType::settings, bytes);
}

void ControlStreams::queue(FrameType type, std::string_view payload) {
  own_.output.append(frame_header(type, payload.size()).append(payload));
  streams_.line_up(own_);
}

void ControlStreams::go_away(std::uint64_t id) {
  std::string payload;
  append_varint(payload, id);
  queue(FrameType::goaway, payload);
}

void ControlStreams::receive(QuicStream& stream, std::string_view bytes) {
  quic_.widen(stream.id, bytes.size());
  if (!stream.type) {
    if (const auto type = stream.reader.next_number(bytes))
      identify(stream, static_cast<StreamType>(*type));
  }
  if (stream.type == StreamType::control) {
    while (const auto frame = stream.reader.next(bytes, max_control_frame)) handle(*frame);
    return;
  }
  flood_guard_.charge_frame();
  // With no table, the one instruction that is valid sets its capacity to 0 (RFC 9204 §4.3.1).
  require(stream.type != StreamType::encoder || bytes.find_first_not_of('\x20') == bytes.npos,
          "the client fills a table that we do not have", ErrorCode::encoder_stream_error);
}

void ControlStreams::identify(QuicStream& stream, StreamType type) {
  stream.type = type;
  if (type > StreamType::decoder)
    return quic_.stop_reading(stream.id, ErrorCode::stream_creation_error);
  const unsigned bit = 1U << static_cast<unsigned>(type);
  require(type != StreamType::push && (seen_types_ & bit) == 0,
          "the client opens a stream that it may not", ErrorCode::stream_creation_error);
  seen_types_ |= bit;
}

void ControlStreams::note_end(const QuicStream& stream) const {
  require(&stream != &own_ && (!stream.type || stream.type > StreamType::decoder),
          "a control stream has ended", ErrorCode::closed_critical_stream);
}

void ControlStreams::handle(const Frame& frame) {
  flood_guard_.charge_frame();
  if (!std::exchange(has_settings_, true)) {
    require(frame.type == FrameType::settings, "the first frame is not SETTINGS",
            ErrorCode::missing_settings);
    return check_settings(frame.payload);
  }
  require(frame.type != FrameType::data && frame.type != FrameType::headers &&
              frame.type != FrameType::settings && !is_forbidden(frame.type),
          "a frame has no place on the control stream", ErrorCode::frame_unexpected);
  require(frame.type != FrameType::cancel_push, "a push is cancelled that we never promised",
          ErrorCode::id_error);
  if (frame.type != FrameType::priority_update) return;
  std::string_view payload = frame.payload;
  const std::uint64_t id = take_required(payload);
  require(id % 4 == 0, "a priority is for a stream that is no request", ErrorCode::id_error);
  Priority priority;
  priority.read(payload);
  on_priority_(id, priority);
}

}  // namespace baton::protocol::http3
