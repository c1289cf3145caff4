#pragma once

#include <list>
#include <memory>

#include "config/config.hpp"
#include "server/protocol/block_pool.hpp"
#include "server/protocol/http2_limits.hpp"
#include "server/protocol/http2_stream.hpp"

struct nghttp2_session;

namespace baton::protocol {

/// HTTP/2 for one connection (RFC 9113). nghttp2 does the framing and HPACK, and this adds what it
/// leaves to servers: limits, timeouts, fairness and a graceful end.
class Http2Session final : public Session {
 public:
  using Streams = std::list<Http2Stream>;

  /// Buffers that sessions pass around, so that an idle one has none and a busy one allocates none.
  struct Spares {
    BlockPool blocks;
    Streams streams;
    OutputQueue output;
  };

  /// Both must outlive this.
  Http2Session(const config::Limits& limits, Spares& spares);

  bool wants_input() const override { return !failed_; }
  void receive(std::string_view bytes, TimePoint now) override;
  void answer(Handler& handler, const Turn& turn) override;
  bool report_sent(Handler& handler) override;
  Need need() const override;
  bool has_parked_request() const override;
  TimePoint next_deadline() const override;
  void time_out(Handler& handler) override;
  void abandon(Handler& handler) override;
  std::size_t buffer_size() const override;

 private:
  friend struct Http2Callbacks;
  using State = Http2Stream::State;
  enum class Farewell : std::uint8_t { none, announced, heard, final };

  // http2_callbacks.cpp: all that nghttp2 calls.
  void open();
  void submit(Http2Stream& stream, http::Response& response);

  Http2Stream& add_stream(std::int32_t id);
  void close_stream(Http2Stream& stream);
  /// Returns false if the client has overdrawn its account.
  bool charge(std::int64_t amount);
  void fail(std::uint32_t error_code);
  void advance(Http2Stream& stream, Handler& handler);
  void cancel(Http2Stream& stream, std::uint32_t error_code);
  TimePoint deadline_of(const Http2Stream& stream) const;
  void say_farewell(const Turn& turn);
  void fill_output(std::uint64_t max_size);
  void finish_first_closed(Handler& handler);

  const config::Limits& limits_;
  Spares& spares_;
  Streams open_;
  Streams closed_;  // Until their last bytes have left the output.
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> native_;

  TimePoint now_;
  TimePoint last_data_;
  std::uint64_t output_limit_ = 0;
  Http2Stream* receiving_ = nullptr;  // The one whose head is arriving.
  Handler* handler_ = nullptr;        // During answer().
  std::string_view frame_data_;       // Of the DATA frame in hand, if it has been read from a file.
  http2::FrameMeter meter_;
  std::int64_t credit_;
  TimePoint credited_at_;
  Farewell farewell_ = Farewell::none;
  TimePoint farewell_deadline_ = TimePoint::max();
  bool has_more_output_ = false;
  bool progressed_ = false;
  bool failed_ = false;
};

}  // namespace baton::protocol
