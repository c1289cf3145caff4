#pragma once

#include <memory>
#include <vector>

#include "config/config.hpp"
#include "server/protocol/multiplex/flood_guard.hpp"
#include "server/protocol/multiplex/framing.hpp"
#include "server/protocol/session.hpp"

namespace baton::protocol {

/// The streams of one HTTP/2 or HTTP/3 connection. It answers their requests, shares the output
/// among their bodies by priority and flow control, and ends those that stall.
class Streams : Pinned {
 public:
  /// All of these must outlive this.
  Streams(Handler& handler, const config::Limits& limits, StreamPool& pool, Framing& framing,
          FloodGuard& flood_guard);

  /// `id` must be new.
  Stream& open(std::uint64_t id, TimePoint now);
  /// Null unless it is open.
  Stream* find(std::uint64_t id) const;
  /// Some may be closed.
  const std::vector<std::unique_ptr<Stream>>& all() const { return streams_; }
  std::size_t open_count() const { return open_count_; }

  // These three take a request in. Each returns why it is malformed, or else empty.
  /// `size` is that of all its fields, of which the stream's head has those within the limit.
  std::string_view end_head(Stream& stream, std::size_t size, TimePoint now);
  /// `cost` is what the bytes have taken of the stream's upload window.
  std::string_view receive_body(Stream& stream, std::string_view bytes, std::size_t cost);
  std::string_view end_request(Stream& stream);

  /// RFC 9218 §7. Of the updates that come before their requests, the latest is kept.
  void prioritise(std::uint64_t id, Priority priority);
  /// The client has given the stream up.
  void cancel(Stream& stream);
  void close(Stream& stream);

  // How many bytes of bodies the client takes.
  void set_window(Stream& stream, std::int64_t size) const;
  void set_connection_window(std::int64_t size) { window_ = size; }
  std::int64_t connection_window() const { return window_; }

  /// Queues one turn's share of replies. If it `holds`, it begins none.
  void answer(TimePoint now, bool holds = false);
  /// Whether it would have queued more, had there been room.
  bool has_more() const { return has_more_; }
  TimePoint next_deadline() const;
  /// As in Session.
  bool report_sent();
  void abandon();
  std::size_t memory_size() const;
  Holdings holdings() const;

 private:
  void respond(Stream& stream);
  void queue_head(Stream& stream, http::Response& response);
  void start_forwarding(Stream& stream);
  void upload(Stream& stream);
  void follow_backend(Stream& stream);
  void queue_bodies();
  std::uint64_t sendable(const Stream& stream) const;
  std::size_t queue_frame(Stream& stream, std::size_t room);
  void note_queued(Stream& stream, std::size_t body_bytes);
  TimePoint deadline_of(const Stream& stream) const;
  void time_out(Stream& stream);
  void reset(Stream& stream, Framing::Fault fault, CloseReason reason);
  void finish(std::unique_ptr<Stream> stream);

  Handler& handler_;
  const config::Limits& limits_;
  StreamPool& pool_;
  Framing& framing_;
  FloodGuard& flood_guard_;

  std::vector<std::unique_ptr<Stream>> streams_;  // By id.
  std::size_t open_count_ = 0;
  std::int64_t window_ = 0;
  std::pair<std::uint64_t, Priority> early_priority_{UINT64_MAX, {}};  // With its stream's id.
  std::uint64_t frame_count_ = 0;
  std::uint64_t owed_to_waiting_ = 0;  // Bytes for whichever stream has waited longest.
  TimePoint now_;
  TimePoint last_data_;
  bool has_more_ = false;
  bool progressed_ = false;
};

}  // namespace baton::protocol
