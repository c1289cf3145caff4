#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/output_queue.hpp"
#include "server/ipc/close_reason.hpp"

// The frames of HTTP/2. Sections are those of RFC 9113.
namespace baton::protocol::http2 {

constexpr std::size_t frame_header_size = 9;
/// The default, which we never raise in either direction (§4.2).
constexpr std::size_t max_frame_size = 16 * 1024;
constexpr std::int64_t default_window = 65535;
constexpr std::int64_t max_window = 0x7fffffff;
constexpr std::uint32_t max_stream_id = 0x7fffffff;

enum class FrameType : std::uint8_t {
  data = 0,
  headers = 1,
  priority = 2,
  reset_stream = 3,
  settings = 4,
  push_promise = 5,
  ping = 6,
  goaway = 7,
  window_update = 8,
  continuation = 9,
  priority_update = 16,  // RFC 9218 §7.1.
};

namespace flag {
constexpr std::uint8_t end_stream = 0x01;
constexpr std::uint8_t ack = 0x01;
constexpr std::uint8_t end_headers = 0x04;
constexpr std::uint8_t padded = 0x08;
constexpr std::uint8_t priority = 0x20;
}  // namespace flag

enum class Setting : std::uint16_t {
  header_table_size = 1,
  enable_push = 2,
  max_concurrent_streams = 3,
  initial_window_size = 4,
  frame_size = 5,
  max_header_list_size = 6,
  no_rfc7540_priorities = 9,
};

enum class ErrorCode : std::uint8_t {
  no_error = 0,
  protocol_error = 1,
  internal_error = 2,
  flow_control_error = 3,
  stream_closed = 5,
  frame_size_error = 6,
  refused_stream = 7,
  cancel = 8,
  compression_error = 9,
  enhance_your_calm = 11,
};

/// Thrown for what ends the whole connection (§5.4.1).
struct ConnectionError {
  ErrorCode code;
  std::string_view detail;  // A literal.
  ipc::CloseReason reason = ipc::CloseReason::protocol_error;
};

inline void require(bool holds, std::string_view otherwise,
                    ErrorCode code = ErrorCode::protocol_error) {
  if (!holds) throw ConnectionError{code, otherwise};
}

struct Frame {
  FrameType type;
  std::uint8_t flags;
  std::uint32_t stream_id;
  std::string_view payload;

  bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
  /// The payload of DATA or HEADERS without its padding.
  std::string_view unpadded() const;
};

/// Takes a big-endian number off the front of `bytes`, which must be long enough.
std::uint32_t take_number(std::string_view& bytes, std::size_t size);
/// The same for a stream id or a window increment, whose first bit is reserved.
inline std::uint32_t take_31_bits(std::string_view& bytes) {
  return take_number(bytes, 4) & max_stream_id;
}

/// Cuts a client's bytes into frames. It copies only a frame that arrives in parts.
class FrameReader {
 public:
  /// Takes the next frame off `input`, or else all of `input`. The frame lasts until the next
  /// call. Throws if the preface is wrong, or the frame has a size or stream that its type forbids.
  std::optional<Frame> next(std::string_view& input);
  std::size_t memory_size() const { return partial_.capacity(); }

 private:
  void skip_preface(std::string_view& input);
  bool complete_partial(std::string_view& input);

  std::string partial_;
  std::uint8_t preface_seen_ = 0;
  bool partial_is_used_ = false;
};

/// A frame's header, to go before a payload that is queued by other means.
class FrameHeader {
 public:
  FrameHeader(FrameType type, std::uint8_t flags, std::uint32_t stream_id, std::size_t size);
  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::array<char, frame_header_size> bytes_;
};

void append_frame(OutputQueue& output, FrameType type, std::uint8_t flags, std::uint32_t stream_id,
                  std::string_view payload);
void append_settings(OutputQueue& output,
                     std::initializer_list<std::pair<Setting, std::uint32_t>> settings);
void append_reset(OutputQueue& output, std::uint32_t stream_id, ErrorCode code);
void append_window_update(OutputQueue& output, std::uint32_t stream_id, std::uint32_t increment);
void append_goaway(OutputQueue& output, std::uint32_t last_stream_id, ErrorCode code);
/// HEADERS, and CONTINUATION if need be, for a field block.
void append_headers(OutputQueue& output, std::uint32_t stream_id, std::string_view block,
                    bool ends_stream);

}  // namespace baton::protocol::http2
