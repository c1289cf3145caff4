#pragma once

#include "server/protocol/http2/field_encoder.hpp"
#include "server/protocol/http2/frames.hpp"
#include "server/protocol/multiplex/framing.hpp"

namespace baton::protocol::http2 {

/// Writes the frames of a connection's replies. Sections are those of RFC 9113.
class Framing final : public protocol::Framing {
 public:
  /// Both must outlive this.
  Framing(Handler& handler, OutputQueue& output) : handler_(handler), output_(output) {}

  void queue_head(const Stream& stream, int status, std::string_view fields, bool is_last) override;
  bool queue_data(Stream& stream, std::size_t size, TimePoint now) override;
  void queue_reset(const Stream& stream, Fault fault) override;
  void widen_upload(const Stream& stream, std::uint32_t increment) override;
  std::size_t frame_size() const override { return max_frame_size; }
  std::size_t room(std::uint64_t wanted) override;
  std::uint64_t queued_position() const override { return output_.appended(); }
  std::uint64_t sent_position() const override { return output_.sent(); }

  /// `stream` is null unless it is open.
  void reset(std::uint32_t id, const Stream* stream, ErrorCode code);
  /// Whether the client may have sent frames on `id` before it learnt of our reset (§5.1).
  bool may_have_frames_in_flight(std::uint32_t id) const { return id <= last_cut_off_; }
  void ignore(std::uint32_t id) { last_cut_off_ = std::max(last_cut_off_, id); }
  void limit_header_table(std::uint32_t size) { encoder_.limit_table(size); }

 private:
  Handler& handler_;
  OutputQueue& output_;
  FieldEncoder encoder_;
  std::uint32_t last_cut_off_ = 0;
  bool has_widened_upload_window_ = false;
};

inline std::uint32_t id_of(const Stream& stream) {
  return static_cast<std::uint32_t>(stream.id);
}

}  // namespace baton::protocol::http2
