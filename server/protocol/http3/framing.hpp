#pragma once

#include "server/protocol/http3/quic_streams.hpp"
#include "server/protocol/multiplex/framing.hpp"

namespace baton::protocol::http3 {

/// What HTTP/3 needs of its QUIC connection, besides the streams' buffers.
class Quic {
 public:
  /// Throws ConnectionError if the client allows no such stream.
  virtual QuicStream& open_own_stream() = 0;
  virtual void stop_reading(std::uint64_t id, ErrorCode code) = 0;
  virtual void stop_writing(std::uint64_t id, ErrorCode code) = 0;
  /// Lets the client send so many more bytes on a stream.
  virtual void widen(std::uint64_t id, std::uint64_t increment) = 0;

  /// How many bytes the client takes beyond those that have been sent.
  virtual std::uint64_t window_of(std::uint64_t id) const = 0;
  virtual std::uint64_t connection_window() const = 0;
  /// RFC 9002 §6.2: about the longest that a packet and its acknowledgement take.
  virtual Duration probe_timeout() const = 0;

 protected:
  ~Quic() = default;
};

/// Writes the frames of a connection's replies.
class Framing final : public protocol::Framing {
 public:
  /// All of these must outlive this.
  Framing(Handler& handler, Quic& quic, QuicStreams& streams)
      : handler_(handler), quic_(quic), streams_(streams) {}

  void queue_head(const Stream& stream, int status, std::string_view fields, bool is_last) override;
  bool queue_data(Stream& stream, std::size_t size, TimePoint now) override;
  void queue_reset(const Stream& stream, Fault fault) override;
  void widen_upload(const Stream& stream, std::uint32_t increment) override {
    quic_.widen(stream.id, increment);
  }
  std::size_t frame_size() const override { return 64 * 1024; }
  std::size_t room(std::uint64_t wanted) override;
  // A stream's buffer has the part that a socket's has over TCP: what is in it counts as sent.
  std::uint64_t queued_position() const override { return 0; }
  std::uint64_t sent_position() const override { return 0; }

  /// Ends both directions.
  void reset(std::uint64_t id, ErrorCode code);

 private:
  QuicStream& quic_stream_of(const Stream& stream) const;

  Handler& handler_;
  Quic& quic_;
  QuicStreams& streams_;
};

}  // namespace baton::protocol::http3
