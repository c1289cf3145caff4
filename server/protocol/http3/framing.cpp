#include "server/protocol/http3/framing.hpp"

#include <algorithm>

#include "core/invariant.hpp"
#include "server/protocol/http3/qpack.hpp"
#include "server/protocol/session.hpp"

namespace baton::protocol::http3 {

QuicStream& Framing::quic_stream_of(const Stream& stream) const {
  QuicStream* found = streams_.find(stream.id);
  invariant(found != nullptr, "a request ends when its QUIC stream does");
  return *found;
}

void Framing::queue_head(const Stream& stream, int status, std::string_view fields, bool is_last) {
  static thread_local std::string section;
  section.clear();
  encode_fields(status, fields, section);
  section.insert(0, frame_header(FrameType::headers, section.size()));
  QuicStream& out = quic_stream_of(stream);
  out.output.append(section);
  out.output_ends = is_last;
  streams_.line_up(out);
}

bool Framing::queue_data(Stream& stream, std::size_t size, TimePoint now) {
  QuicStream& out = quic_stream_of(stream);
  if (!stream.body.queue(out.output, size > 0 ? frame_header(FrameType::data, size) : "", size,
                         now))
    return false;
  out.output_ends = stream.body.is_over();
  streams_.line_up(out);
  return true;
}

void Framing::queue_reset(const Stream& stream, Fault fault) {
  if (fault == Fault::none) return quic_.stop_reading(stream.id, ErrorCode::no_error);
  reset(stream.id,
        fault == Fault::of_server ? ErrorCode::internal_error : ErrorCode::request_cancelled);
}

void Framing::reset(std::uint64_t id, ErrorCode code) {
  quic_.stop_reading(id, code);
  quic_.stop_writing(id, code);
}

std::size_t Framing::room(std::uint64_t wanted) {
  return handler_.room(std::min<std::uint64_t>(wanted, max_batch_bytes));
}

}  // namespace baton::protocol::http3
