#pragma once

#include "server/protocol/http3/control_streams.hpp"
#include "server/protocol/http3/qpack.hpp"
#include "server/protocol/multiplex/streams.hpp"

namespace baton::protocol::http3 {

/// What the sessions of a worker share.
struct Workspace {
  StreamPool streams;
  FieldDecoder decoder;
};

/// HTTP/3 for one connection. It acts on the client's frames and ends the connection; Streams does
/// the answering. Sections are those of RFC 9114. What ends the connection throws ConnectionError
/// or Flood.
class Session : Pinned {
 public:
  /// All of these must outlive this.
  Session(Handler& handler, const config::Limits& limits, Workspace& workspace, Quic& quic,
          QuicStreams& quic_streams);
  /// Finishes all exchanges as far as they got.
  ~Session() { streams_.abandon(); }

  /// Only takes the bytes in. No file may be looked up until all connections have been read.
  void receive(QuicStream& from, std::string_view bytes, bool is_last, TimePoint now);
  /// The client has reset its side of the stream.
  void note_reset(const QuicStream& from);
  /// For a stream that is about to be forgotten.
  void note_close(const QuicStream& from);

  /// Queues one turn's share of replies. Returns whether requests have got further.
  bool answer(TimePoint now);
  /// Whether it would have queued more, had there been room.
  bool has_more() const { return streams_.has_more(); }
  bool has_open_streams() const { return streams_.open_count() > 0; }
  TimePoint next_deadline() const { return std::min(streams_.next_deadline(), goaway_deadline_); }

  /// Tells the client to take its next requests elsewhere, and waits up to `grace` for any that are
  /// on their way.
  void wind_down(Duration grace, TimePoint now);
  /// Whether it has wound down, and the client has all its replies.
  bool is_over() const { return phase_ == Phase::finished && !quic_streams_.has_requests(); }

  std::size_t memory_size() const { return streams_.memory_size(); }
  Holdings holdings() const { return streams_.holdings(); }

 private:
  /// The steps of a graceful end (§5.2).
  enum class Phase : std::uint8_t {
    open,
    awaiting_lull,     // New requests are held, so that the client stops making more.
    goaway_announced,  // A GOAWAY that refuses no stream is on its way.
    finishing,         // The second GOAWAY has named the first stream that is refused.
    finished,          // It has arrived, and so have all the requests before that stream.
  };

  void open(QuicStream& from);
  void handle(QuicStream& from, const Frame& frame);
  void on_head(Stream& stream, std::string_view section);
  void on_data(Stream& stream, std::string_view bytes);
  void on_end(const QuicStream& from);
  /// Returns its size as §4.2.2 counts it. `head` gets the fields that are within the limit.
  std::size_t decode(std::string_view section, RequestHead* head);
  void reject(Stream& stream, ErrorCode code, std::string_view detail);
  void update_windows();
  void await_lull();
  void follow_goaway();

  Handler& handler_;
  const config::Limits& limits_;
  FieldDecoder& decoder_;
  Quic& quic_;
  QuicStreams& quic_streams_;
  FloodGuard flood_guard_;
  Framing framing_;
  Streams streams_;
  ControlStreams control_;

  Phase phase_ = Phase::open;
  std::uint64_t next_id_ = 0;  // After the highest request that has been accepted.
  std::uint64_t accepted_count_ = 0;
  TimePoint now_;
  Duration grace_{};
  TimePoint latest_lull_;
  TimePoint goaway_deadline_ = TimePoint::max();
};

}  // namespace baton::protocol::http3
