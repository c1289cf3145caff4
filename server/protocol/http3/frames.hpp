#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The frames of HTTP/3. Sections are those of RFC 9114.
namespace baton::protocol::http3 {

/// §7.2. A frame may have any other type, and is then ignored.
enum class FrameType : std::uint64_t {
  data = 0,
  headers = 1,
  cancel_push = 3,
  settings = 4,
  push_promise = 5,
  goaway = 7,
  max_push_id = 0xd,
  priority_update = 0xf0700,  // RFC 9218 §7.2.
};

/// §6.2, and RFC 9204 §4.2.
enum class StreamType : std::uint64_t { control = 0, push = 1, encoder = 2, decoder = 3 };

/// §8.1, and RFC 9204 §6.
enum class ErrorCode : std::uint16_t {
  no_error = 0x100,
  general_protocol_error = 0x101,
  internal_error = 0x102,
  stream_creation_error = 0x103,
  closed_critical_stream = 0x104,
  frame_unexpected = 0x105,
  frame_error = 0x106,
  excessive_load = 0x107,
  id_error = 0x108,
  settings_error = 0x109,
  missing_settings = 0x10a,
  request_rejected = 0x10b,
  request_cancelled = 0x10c,
  request_incomplete = 0x10d,
  message_error = 0x10e,
  decompression_failed = 0x200,
  encoder_stream_error = 0x201,
};

/// Thrown for what ends the whole connection (§8).
struct ConnectionError {
  ErrorCode code;
  std::string_view detail;  // A literal.
};

inline void require(bool holds, std::string_view otherwise, ErrorCode code) {
  if (!holds) throw ConnectionError{code, otherwise};
}

/// RFC 9000 §16.
void append_varint(std::string& out, std::uint64_t number);
/// Takes a number off the front of `bytes`. Nothing, with none taken, if it is cut short.
std::optional<std::uint64_t> take_varint(std::string_view& bytes);
/// A frame's type and length.
std::string frame_header(FrameType type, std::uint64_t size);

struct Frame {
  FrameType type;
  std::string_view payload;
};

/// Cuts one stream's bytes into frames. It copies only what arrives in parts.
class FrameReader {
 public:
  /// Takes a number off `input`, or else all of `input`.
  std::optional<std::uint64_t> next_number(std::string_view& input);
  /// The same for a frame, which lasts until the next call. A head, settings or a priority come
  /// whole, and any other in as many parts as it arrives in. Throws Flood if one of the former has
  /// over `max_size` bytes.
  std::optional<Frame> next(std::string_view& input, std::size_t max_size);
  bool is_between_frames() const { return !type_ && (partial_.empty() || partial_is_used_); }
  std::size_t memory_size() const { return partial_.capacity(); }

 private:
  bool read_header(std::string_view& input);

  std::optional<std::uint64_t> type_;
  std::optional<std::uint64_t> left_;
  std::string partial_;
  bool partial_is_used_ = false;
};

}  // namespace baton::protocol::http3
