#pragma once

#include <memory>
#include <vector>

#include "server/protocol/body.hpp"
#include "server/protocol/multiplex/request_head.hpp"

namespace baton::protocol {

constexpr std::uint32_t max_streams = 128;
/// How much of a request's body a client may send unasked. It is the default of HTTP/2.
constexpr std::int64_t first_upload_window = 65535;
/// For each request that is forwarded. At 100 ms from the client, that is 2.5 MB a second.
constexpr std::int64_t full_upload_window = 256 * 1024;
constexpr std::uint32_t connection_upload_window = 4 * full_upload_window;

/// Where a stream stands. It has no buffers, so a stream that is used again starts it afresh.
struct StreamProgress {
  enum class State : std::uint8_t {
    head,     // Its field block is arriving.
    ready,    // It is to be answered, or it is parked.
    sending,  // Its body is going out.
    replied,  // The reply is all queued, but the client has not ended its side.
    closed,   // It stays until its last bytes have left the output.
  };

  std::uint64_t id = 0;
  State state = State::head;
  bool request_ended = false;
  bool upload_ended = false;    // Whether the relay has been told that the request has.
  bool awaits_backend = false;  // As of the last turn. Its relay then keeps the time limits.
  Priority priority;
  int refusal = 0;  // A status, if the request is refused.
  TimePoint since;  // Of its state, or of its last progress.
  std::int64_t window = 0;
  std::int64_t upload_window = first_upload_window;  // What the client may still send.
  std::uint64_t last_frame_number = 0;
  /// In the queue of its urgency: the number of the frame that put it there.
  std::uint64_t place = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_queued = 0;
  std::uint64_t output_end = 0;  // The position in the output after its last frame so far.
};

/// One request and its reply.
struct Stream : StreamProgress {
  http::Relay* relay() const { return exchange.context.relay.get(); }
  std::size_t memory_size() const {
    return sizeof *this + head.memory_size() + upload.capacity() +
           (relay() != nullptr ? relay()->memory_size() : 0);
  }

  RequestHead head;
  Exchange exchange;
  std::string upload;  // What has come of the request's body, and may yet be forwarded.
  Body body;
};

/// Streams that have ended, kept for their buffers so that a request allocates nothing.
class StreamPool {
 public:
  std::unique_ptr<Stream> take() {
    if (spares_.empty()) return std::make_unique<Stream>();
    std::unique_ptr<Stream> stream = std::move(spares_.back());
    spares_.pop_back();
    return stream;
  }

  void put_back(std::unique_ptr<Stream> stream) {
    if (spares_.size() >= max_spares || stream->memory_size() > max_spare_size) return;
    static_cast<StreamProgress&>(*stream) = {};
    stream->head.clear();
    stream->exchange = {};
    spares_.push_back(std::move(stream));
  }

 private:
  static constexpr std::size_t max_spares = 1024;
  static constexpr std::size_t max_spare_size = 2048;

  std::vector<std::unique_ptr<Stream>> spares_;
};

}  // namespace baton::protocol
