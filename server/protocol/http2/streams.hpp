#pragma once

#include <memory>
#include <vector>

#include "config/config.hpp"
#include "server/protocol/http2/flood_guard.hpp"
#include "server/protocol/http2/stream.hpp"
#include "server/protocol/session.hpp"

namespace baton::protocol::http2 {

constexpr std::uint32_t max_streams = 128;

/// The streams of one connection. It answers their requests, shares the output among their bodies
/// by priority and flow control, and ends those that stall. Sections are those of RFC 9113.
class Streams : Pinned {
 public:
  /// All of these must outlive this.
  Streams(Handler& handler, const config::Limits& limits, StreamPool& pool, OutputQueue& output,
          FloodGuard& flood_guard);

  /// `id` must be higher than all before it.
  Stream& open(std::uint32_t id, TimePoint now);
  /// Null unless it is open.
  Stream* find(std::uint32_t id) const;
  std::size_t open_count() const { return open_count_; }
  /// The client has ended its side.
  void end_request(Stream& stream);
  void close(Stream& stream);
  /// Tells the client, and closes the stream if it is open.
  void reset(std::uint32_t id, ErrorCode code, CloseReason reason, std::string_view detail);
  /// Whether the client may have sent frames on `id` before it learnt of our reset (§5.1).
  bool may_have_frames_in_flight(std::uint32_t id) const { return id <= last_cut_off_; }
  void ignore(std::uint32_t id) { last_cut_off_ = std::max(last_cut_off_, id); }

  // These two throw ConnectionError if a window overflows (§6.9).
  void set_initial_window(std::int64_t size);
  void widen_connection_window(std::uint32_t increment);
  std::int64_t initial_window() const { return initial_window_; }
  void note_header_table_setting() { owes_table_size_ = true; }

  /// Queues one turn's share of replies.
  void answer(TimePoint now);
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
  std::string start_of_head(int status);
  void upload(Stream& stream);
  void follow_backend(Stream& stream);
  void queue_bodies();
  std::uint64_t sendable(const Stream& stream) const;
  std::size_t queue_frame(Stream& stream, std::size_t room);
  void note_queued(Stream& stream, std::size_t body_bytes);
  TimePoint deadline_of(const Stream& stream) const;
  void time_out(Stream& stream);
  void finish(std::unique_ptr<Stream> stream);

  Handler& handler_;
  const config::Limits& limits_;
  StreamPool& pool_;
  OutputQueue& output_;
  FloodGuard& flood_guard_;

  std::vector<std::unique_ptr<Stream>> streams_;  // By id.
  std::size_t open_count_ = 0;
  std::uint32_t last_cut_off_ = 0;
  std::int64_t window_ = default_window;
  std::int64_t initial_window_ = default_window;
  std::uint64_t frame_count_ = 0;
  std::uint64_t owed_to_waiting_ = 0;  // Bytes for whichever stream has waited longest.
  TimePoint now_;
  TimePoint last_data_;
  bool owes_table_size_ = false;
  bool has_widened_upload_window_ = false;
  bool has_more_ = false;
  bool progressed_ = false;
};

}  // namespace baton::protocol::http2
