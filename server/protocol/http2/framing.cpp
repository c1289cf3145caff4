#include "server/protocol/http2/framing.hpp"

#include <algorithm>

#include "server/protocol/session.hpp"

namespace baton::protocol::http2 {

void Framing::queue_head(const Stream& stream, int status, std::string_view fields, bool is_last) {
  static thread_local std::string block;
  block.clear();
  encoder_.encode(status, fields, block);
  append_headers(output_, id_of(stream), block, is_last);
}

bool Framing::queue_data(Stream& stream, std::size_t size, TimePoint now) {
  const FrameHeader header(FrameType::data, stream.body.ends_after(size) ? flag::end_stream : 0,
                           id_of(stream), size);
  return stream.body.queue(output_, header.bytes(), size, now);
}

void Framing::queue_reset(const Stream& stream, Fault fault) {
  reset(id_of(stream), &stream,
        fault == Fault::none        ? ErrorCode::no_error
        : fault == Fault::of_server ? ErrorCode::internal_error
                                    : ErrorCode::cancel);
}

void Framing::reset(std::uint32_t id, const Stream* stream, ErrorCode code) {
  append_reset(output_, id, code);
  if (stream == nullptr || !stream->request_ended) ignore(id);
}

void Framing::widen_upload(const Stream& stream, std::uint32_t increment) {
  if (!std::exchange(has_widened_upload_window_, true)) {
    append_window_update(output_, 0, connection_upload_window);
  }
  append_window_update(output_, id_of(stream), increment);
}

std::size_t Framing::room(std::uint64_t wanted) {
  const std::size_t total =
      handler_.room(std::min<std::uint64_t>(output_.size() + wanted, max_batch_bytes));
  return total - std::min(total, output_.size());
}

}  // namespace baton::protocol::http2
