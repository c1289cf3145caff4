#pragma once

#include <functional>

#include "server/protocol/http3/framing.hpp"
#include "server/protocol/multiplex/flood_guard.hpp"

namespace baton::protocol::http3 {

/// The streams that carry no request: our control stream, and those that the client opens.
/// Sections are those of RFC 9114. What breaks its rules throws ConnectionError.
class ControlStreams {
 public:
  using OnPriority = std::function<void(std::uint64_t id, Priority priority)>;

  /// Queues our settings. The references must outlive this.
  ControlStreams(Quic& quic, QuicStreams& streams, FloodGuard& flood_guard, std::size_t header_size,
                 OnPriority on_priority);

  void receive(QuicStream& stream, std::string_view bytes);
  /// For a stream that has ended, in whatever way.
  void note_end(const QuicStream& stream) const;
  /// Says that no request from `id` on will be answered (§5.2).
  void go_away(std::uint64_t id);
  /// Whether the client has all that was queued.
  bool is_delivered() const { return own_.output.size() == 0; }

 private:
  void identify(QuicStream& stream, StreamType type);
  void handle(const Frame& frame);
  void queue(FrameType type, std::string_view payload);

  Quic& quic_;
  QuicStreams& streams_;
  FloodGuard& flood_guard_;
  OnPriority on_priority_;
  QuicStream& own_;
  unsigned seen_types_ = 0;  // A bit for each StreamType.
  bool has_settings_ = false;
};

/// Whether a frame of this type is an error on every stream of a client (§7.2.5 and §7.2.8).
bool is_forbidden(FrameType type);

}  // namespace baton::protocol::http3
