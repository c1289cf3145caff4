#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "server/protocol/http3/frames.hpp"
#include "server/protocol/http3/send_buffer.hpp"

namespace baton::protocol::http3 {

/// Both directions of one QUIC stream. It lasts until all of its reply has been acknowledged.
struct QuicStream {
  /// RFC 9000 §2.1.
  bool is_request() const { return id % 4 == 0; }

  std::uint64_t id = 0;
  FrameReader reader;
  std::optional<StreamType> type;  // Of a stream that is no request, once it is known.
  bool has_begun = false;
  bool has_head = false;
  bool has_trailers = false;

  SendBuffer output;
  bool output_ends = false;  // With the bytes that it has.
  bool is_in_line = false;
  bool is_blocked = false;  // By its window, or for good by a reset.
};

/// The streams of one connection, and the line of those that have bytes to send.
class QuicStreams {
 public:
  QuicStream& open(std::uint64_t id);
  /// Null unless it is open.
  QuicStream* find(std::uint64_t id) const;
  void close(QuicStream& stream);
  /// Whether any request is open, or its reply is still on its way.
  bool has_requests() const { return request_count_ > 0; }

  /// Call this when a stream's output has grown or ended.
  void line_up(QuicStream& stream);
  /// The first in line, or null.
  QuicStream* next() const { return first_ < line_.size() ? line_[first_] : nullptr; }
  /// Takes the first out of the line, for it has nothing more that it may send.
  void pass();

  /// Of the streams in line.
  std::size_t unsent() const;
  /// The bytes that have been queued, and not yet acknowledged.
  std::size_t outstanding() const;
  std::size_t memory_size() const;
  std::size_t pinned_size() const;

 private:
  std::vector<std::unique_ptr<QuicStream>> streams_;  // By id.
  std::vector<QuicStream*> line_;
  std::size_t first_ = 0;
  std::size_t request_count_ = 0;
};

}  // namespace baton::protocol::http3
