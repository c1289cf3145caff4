#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "server/protocol/http2.hpp"
#include "server/protocol/http2_fields.hpp"

namespace baton::protocol {
namespace {

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

nghttp2_mem allocator_for(BlockPool& blocks) {
  static constexpr auto pool = [](void* data) { return static_cast<BlockPool*>(data); };
  return {
      &blocks, [](std::size_t size, void* data) { return pool(data)->allocate(size); },
      [](void* memory, void* data) { pool(data)->release(memory); },
      [](std::size_t count, std::size_t size, void* data) {
        void* memory = pool(data)->allocate(count * size);
        return memory != nullptr ? std::memset(memory, 0, count * size) : nullptr;
      },
      [](void* memory, std::size_t size, void* data) { return pool(data)->resize(memory, size); }};
}

}  // namespace

/// A callback that returns NGHTTP2_ERR_CALLBACK_FAILURE ends the connection.
struct Http2Callbacks {
  using State = Http2Stream::State;

  static Http2Session& self(void* data) { return *static_cast<Http2Session*>(data); }

  static Http2Stream* stream_of(nghttp2_session* native, std::int32_t id) {
    return static_cast<Http2Stream*>(nghttp2_session_get_stream_user_data(native, id));
  }

  static int on_begin_headers(nghttp2_session* native, const nghttp2_frame* frame, void* data) {
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    const std::int32_t id = frame->hd.stream_id;
    self(data).receiving_ = &self(data).add_stream(id);
    return nghttp2_session_set_stream_user_data(native, id, self(data).receiving_);
  }

  /// nghttp2 does not enforce the size that we advertise. Somewhat more gets a 431; far more is an
  /// attack through HPACK, which would cost too much even to skip.
  static int on_header(nghttp2_session* native, const nghttp2_frame* frame,
                       const std::uint8_t* name, std::size_t name_size, const std::uint8_t* value,
                       std::size_t value_size, std::uint8_t /*flags*/, void* data) {
    const bool is_trailer = frame->headers.cat != NGHTTP2_HCAT_REQUEST;
    Http2Stream* stream =
        is_trailer ? stream_of(native, frame->hd.stream_id) : self(data).receiving_;
    if (stream == nullptr) return 0;
    const std::size_t limit = self(data).limits_.header_size;
    stream->add_field(text_of(name, name_size), text_of(value, value_size), limit);
    return stream->head_size <= 4 * limit ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int on_frame_received(nghttp2_session* /*native*/, const nghttp2_frame* frame,
                               void* data) {
    Http2Session& session = self(data);
    if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0 &&
        session.farewell_ == Http2Session::Farewell::announced) {
      session.farewell_ = Http2Session::Farewell::heard;
    }
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    if (Http2Stream* stream = std::exchange(session.receiving_, nullptr)) {
      stream->complete_head(session.limits_.header_size);
      stream->since = session.now_;
    }
    return 0;
  }

  static int on_frame_sent(nghttp2_session* native, const nghttp2_frame* frame, void* data) {
    Http2Session& session = self(data);
    if (frame->hd.type == NGHTTP2_RST_STREAM) session.charge(http2::reset_cost);
    // Only now, since a PING overtakes other frames in nghttp2's queue.
    if (frame->hd.type == NGHTTP2_GOAWAY &&
        session.farewell_ == Http2Session::Farewell::announced) {
      nghttp2_submit_ping(native, NGHTTP2_FLAG_NONE, nullptr);
    }
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) {
      session.charge(-http2::reply_frame_reward);
      session.progressed_ = true;
    }
    if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) {
      // From here on, the client has a limited time to end its side.
      if (Http2Stream* stream = stream_of(native, frame->hd.stream_id))
        stream->since = session.now_;
    }
    return 0;
  }

  static int on_stream_closed(nghttp2_session* native, std::int32_t id, std::uint32_t /*error*/,
                              void* data) {
    if (Http2Stream* stream = stream_of(native, id)) self(data).close_stream(*stream);
    return 0;
  }

  /// Says how long the next DATA frame is. Its bytes are queued by send_data().
  static ssize_t size_data(nghttp2_session* /*native*/, std::int32_t /*id*/, std::uint8_t* buffer,
                           std::size_t max_size, std::uint32_t* flags, nghttp2_data_source* source,
                           void* data) {
    Http2Stream& stream = *static_cast<Http2Stream*>(source->ptr);
    if (stream.state == State::done) return NGHTTP2_ERR_DEFERRED;  // Its reset is on the way.
    Http2Session& session = self(data);
    std::uint64_t size = std::min<std::uint64_t>(max_size, stream.body.available(session.now_));
    if (size == 0) {
      stream.state = State::paused;
      return NGHTTP2_ERR_DEFERRED;
    }
    session.frame_data_ = {};
    // Once a frame is queued, a file that changes can only close the whole connection.
    if (const Piece& next = stream.body.pieces().front(); next.in_file()) {
      size = std::min(size, next.size);
      const auto read =
          session.handler_->read_if_warm(next, {reinterpret_cast<char*>(buffer), size});
      if (read == Handler::Read::failed) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
      if (read == Handler::Read::done) session.frame_data_ = text_of(buffer, size);
    }
    *flags = NGHTTP2_DATA_FLAG_NO_COPY | (size == stream.body.left() ? NGHTTP2_DATA_FLAG_EOF : 0);
    return static_cast<ssize_t>(size);
  }

  static int send_data(nghttp2_session* /*native*/, nghttp2_frame* /*frame*/,
                       const std::uint8_t* header, std::size_t size, nghttp2_data_source* source,
                       void* data) {
    Http2Session& session = self(data);
    Http2Stream& stream = *static_cast<Http2Stream*>(source->ptr);
    session.output_.append(text_of(header, http2::frame_header_size));
    session.output_.append(session.frame_data_);
    stream.body.move_to(session.frame_data_.empty() ? &session.output_ : nullptr, size,
                        session.now_);
    stream.body_bytes_queued += size;
    stream.output_end = session.output_.appended();
    stream.since = session.last_data_ = session.now_;
    if (stream.body.left() == 0) stream.state = State::done;
    return session.output_.size() < session.output_limit_ ? 0 : NGHTTP2_ERR_PAUSE;
  }

  static const nghttp2_session_callbacks* table() {
    static const nghttp2_session_callbacks* const instance = [] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) throw std::bad_alloc();

      nghttp2_session_callbacks_set_on_begin_headers_callback(made, on_begin_headers);
      nghttp2_session_callbacks_set_on_header_callback(made, on_header);
      nghttp2_session_callbacks_set_on_frame_recv_callback(made, on_frame_received);
      nghttp2_session_callbacks_set_on_frame_send_callback(made, on_frame_sent);
      nghttp2_session_callbacks_set_on_stream_close_callback(made, on_stream_closed);
      nghttp2_session_callbacks_set_send_data_callback(made, send_data);
      return made;
    }();
    return instance;
  }
};

void Http2Session::open() {
  nghttp2_session* native = nullptr;
  nghttp2_mem memory = allocator_for(spares_.blocks);
  if (nghttp2_session_server_new3(&native, Http2Callbacks::table(), this, nullptr, &memory) != 0)
    throw std::bad_alloc();
  native_.reset(native);
  // Under RFC 7540's priorities, browsers chain their streams so that one can starve the rest.
  const auto settings = std::to_array<nghttp2_settings_entry>({
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, http2::max_streams},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, static_cast<std::uint32_t>(limits_.header_size)},
      {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
  });
  nghttp2_submit_settings(native, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
}

void Http2Session::submit(Http2Stream& stream, http::Response& response) {
  const std::span<const nghttp2_nv> fields = to_http2_fields(response);
  stream.body.start(response);
  stream.since = stream.body.left() > 0 ? now_ : TimePoint::max();
  stream.state = stream.body.left() > 0 ? State::sending : State::done;
  if (stream.body.left() > http2::max_urgent_body) {
    const nghttp2_extpri last_and_in_turns{NGHTTP2_EXTPRI_URGENCY_LOW, 1};
    nghttp2_session_change_extpri_stream_priority(native_.get(), stream.id, &last_and_in_turns, 1);
  }
  const nghttp2_data_provider provider{{.ptr = &stream}, Http2Callbacks::size_data};
  if (nghttp2_submit_response(native_.get(), stream.id, fields.data(), fields.size(),
                              stream.body.left() > 0 ? &provider : nullptr) != 0) {
    cancel(stream, NGHTTP2_INTERNAL_ERROR);
  }
}

}  // namespace baton::protocol
