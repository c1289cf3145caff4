#include "server/protocol/http2/frames.hpp"

#include <algorithm>

namespace baton::protocol::http2 {
namespace {

constexpr std::string_view preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

void append_big_endian(std::string& out, std::uint32_t value, int size) {
  for (int shift = 8 * (size - 1); shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

/// With its header, of which `bytes` must have all.
std::size_t size_of_frame(std::string_view bytes) {
  const std::size_t payload_size = take_number(bytes, 3);
  require(payload_size <= max_frame_size, "a frame is too large", ErrorCode::frame_size_error);
  return frame_header_size + payload_size;
}

/// §6.
bool has_legal_size(const Frame& frame) {
  const std::size_t size = frame.payload.size();
  switch (frame.type) {
    case FrameType::priority:
      return size == 5;
    case FrameType::reset_stream:
    case FrameType::window_update:
      return size == 4;
    case FrameType::settings:
      return frame.has(flag::ack) ? size == 0 : size % 6 == 0;
    case FrameType::ping:
      return size == 8;
    case FrameType::goaway:
      return size >= 8;
    case FrameType::priority_update:
      return size >= 4;
    default:
      return true;
  }
}

bool has_legal_stream(const Frame& frame) {
  switch (frame.type) {
    case FrameType::data:
    case FrameType::headers:
    case FrameType::priority:
    case FrameType::reset_stream:
    case FrameType::continuation:
      return frame.stream_id != 0;
    case FrameType::settings:
    case FrameType::ping:
    case FrameType::goaway:
    case FrameType::priority_update:
      return frame.stream_id == 0;
    default:
      return true;
  }
}

Frame parse_frame(std::string_view bytes) {
  bytes.remove_prefix(3);
  const Frame frame{.type = static_cast<FrameType>(take_number(bytes, 1)),
                    .flags = static_cast<std::uint8_t>(take_number(bytes, 1)),
                    .stream_id = take_31_bits(bytes),
                    .payload = bytes};
  require(has_legal_stream(frame), "a frame is on the wrong stream for its type");
  require(has_legal_size(frame), "a frame has the wrong size", ErrorCode::frame_size_error);
  return frame;
}

}  // namespace

std::uint32_t take_number(std::string_view& bytes, std::size_t size) {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < size; ++i) value = value << 8 | static_cast<unsigned char>(bytes[i]);
  bytes.remove_prefix(size);
  return value;
}

std::string_view Frame::unpadded() const {
  std::string_view rest = payload;
  if (!has(flag::padded)) return rest;
  require(!rest.empty(), "a padded frame is empty", ErrorCode::frame_size_error);
  const std::size_t padding = take_number(rest, 1);
  require(padding <= rest.size(), "the padding is longer than its frame");
  return rest.substr(0, rest.size() - padding);
}

std::optional<Frame> FrameReader::next(std::string_view& input) {
  if (std::exchange(partial_is_used_, false)) std::string().swap(partial_);
  if (preface_seen_ < preface.size()) skip_preface(input);
  if (partial_.empty() && input.size() >= frame_header_size) {
    if (const std::size_t size = size_of_frame(input); size <= input.size()) {
      const std::string_view bytes = input.substr(0, size);
      input.remove_prefix(size);
      return parse_frame(bytes);
    }
  }
  partial_is_used_ = complete_partial(input);
  return partial_is_used_ ? std::optional(parse_frame(partial_)) : std::nullopt;
}

void FrameReader::skip_preface(std::string_view& input) {
  const std::string_view expected = preface.substr(preface_seen_, input.size());
  require(input.starts_with(expected), "the connection does not start with HTTP/2's preface");
  input.remove_prefix(expected.size());
  preface_seen_ = static_cast<std::uint8_t>(preface_seen_ + expected.size());
}

bool FrameReader::complete_partial(std::string_view& input) {
  const auto fill_to = [&](std::size_t size) {
    const std::string_view taken = input.substr(0, size - std::min(size, partial_.size()));
    partial_ += taken;
    input.remove_prefix(taken.size());
    return partial_.size() >= size;
  };
  return fill_to(frame_header_size) && fill_to(size_of_frame(partial_));
}

FrameHeader::FrameHeader(FrameType type, std::uint8_t flags, std::uint32_t stream_id,
                         std::size_t size)
    : bytes_{static_cast<char>(size >> 16),
             static_cast<char>(size >> 8),
             static_cast<char>(size),
             static_cast<char>(type),
             static_cast<char>(flags),
             static_cast<char>(stream_id >> 24),
             static_cast<char>(stream_id >> 16),
             static_cast<char>(stream_id >> 8),
             static_cast<char>(stream_id)} {}

void append_frame(OutputQueue& output, FrameType type, std::uint8_t flags, std::uint32_t stream_id,
                  std::string_view payload) {
  output.append(FrameHeader(type, flags, stream_id, payload.size()).bytes());
  output.append(payload);
}

void append_settings(OutputQueue& output,
                     std::initializer_list<std::pair<Setting, std::uint32_t>> settings) {
  std::string payload;
  for (const auto& [setting, value] : settings) {
    append_big_endian(payload, static_cast<std::uint32_t>(setting), 2);
    append_big_endian(payload, value, 4);
  }
  append_frame(output, FrameType::settings, 0, 0, payload);
}

void append_reset(OutputQueue& output, std::uint32_t stream_id, ErrorCode code) {
  std::string payload;
  append_big_endian(payload, static_cast<std::uint32_t>(code), 4);
  append_frame(output, FrameType::reset_stream, 0, stream_id, payload);
}

void append_window_update(OutputQueue& output, std::uint32_t stream_id, std::uint32_t increment) {
  std::string payload;
  append_big_endian(payload, increment, 4);
  append_frame(output, FrameType::window_update, 0, stream_id, payload);
}

void append_goaway(OutputQueue& output, std::uint32_t last_stream_id, ErrorCode code) {
  std::string payload;
  append_big_endian(payload, last_stream_id, 4);
  append_big_endian(payload, static_cast<std::uint32_t>(code), 4);
  append_frame(output, FrameType::goaway, 0, 0, payload);
}

void append_headers(OutputQueue& output, std::uint32_t stream_id, std::string_view block,
                    bool ends_stream) {
  FrameType type = FrameType::headers;
  std::uint8_t flags = ends_stream ? flag::end_stream : 0;
  do {
    const std::string_view part = block.substr(0, max_frame_size);
    block.remove_prefix(part.size());
    if (block.empty()) flags |= flag::end_headers;
    output.append(FrameHeader(type, flags, stream_id, part.size()).bytes());
    output.append(part);
    type = FrameType::continuation;
    flags = 0;
  } while (!block.empty());
}

}  // namespace baton::protocol::http2
