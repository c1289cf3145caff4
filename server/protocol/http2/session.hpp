#pragma once

#include <optional>

#include "server/protocol/http2/field_decoder.hpp"
#include "server/protocol/http2/framing.hpp"
#include "server/protocol/multiplex/streams.hpp"

namespace baton::protocol::http2 {

/// HTTP/2 for one connection. It acts on the client's frames and ends the connection; Streams does
/// the answering. Sections are those of RFC 9113.
class Session final : public protocol::Session {
 public:
  /// All of these must outlive this.
  Session(Handler& handler, const config::Limits& limits, StreamPool& pool);

  bool wants_input() const override;
  void receive(std::string_view bytes, TimePoint now) override;
  void answer(const Turn& turn) override;
  bool report_sent() override { return streams_.report_sent(); }
  Need need() const override;
  TimePoint next_deadline() const override;
  void time_out() override { go_away(ErrorCode::no_error, Phase::ended); }
  bool abandon(std::uint64_t undelivered) override;
  std::size_t memory_size() const override;
  Holdings holdings() const override;

 private:
  /// The last four are the steps of a graceful end (§6.8).
  enum class Phase : std::uint8_t {
    awaiting_settings,
    open,
    goaway_announced,     // A GOAWAY that names no last stream is on its way, and a PING.
    goaway_acknowledged,  // The PING is back, so no request is still on its way.
    finishing,            // The second GOAWAY has named the last stream.
    ended,
  };

  /// A field block that is arriving. No other frame may come until it is complete (§4.3).
  struct FieldBlock {
    std::uint32_t stream_id = 0;
    bool ends_stream = false;
    TimePoint since;
    std::size_t encoded_size = 0;
    std::size_t decoded_size = 0;  // As §6.5.2 counts it.
    bool has_pseudo_header = false;
  };

  void handle(const Frame& frame);
  void on_headers(const Frame& frame);
  void open_stream(std::uint32_t id);
  void decode(std::string_view fragment, bool is_last);
  void end_head(Stream& stream, const FieldBlock& block);
  void end_trailers(Stream& stream, const FieldBlock& block);
  void on_data(const Frame& frame);
  void end_request(Stream& stream);
  void on_reset(const Frame& frame);
  void on_settings(const Frame& frame);
  void apply_setting(Setting setting, std::uint32_t value);
  void set_initial_window(std::int64_t size);
  void on_ping(const Frame& frame);
  void on_window_update(const Frame& frame);
  void on_priority_update(const Frame& frame);

  Stream* stream_of(const Frame& frame) const;
  void reset(std::uint32_t id, ErrorCode code, CloseReason reason, std::string_view detail);
  void reject(std::uint32_t stream_id, ErrorCode code, std::string_view detail);
  void wind_down(const Turn& turn);
  void go_away(ErrorCode code, Phase next);
  void fail(const ConnectionError& error);

  Handler& handler_;
  const config::Limits& limits_;
  FrameReader reader_;
  FieldDecoder decoder_;
  FloodGuard flood_guard_;
  Framing framing_;
  Streams streams_;

  Phase phase_ = Phase::awaiting_settings;
  bool input_ended_ = false;
  std::uint32_t last_seen_id_ = 0;
  std::uint32_t last_accepted_id_ = 0;
  std::optional<FieldBlock> block_;
  std::int64_t initial_window_ = default_window;
  TimePoint now_;
  TimePoint goaway_deadline_ = TimePoint::max();
};

}  // namespace baton::protocol::http2
