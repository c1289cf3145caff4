#pragma once

#include <memory>
#include <vector>

#include "server/protocol/body.hpp"
#include "server/protocol/http2/request_head.hpp"

namespace baton::protocol::http2 {

/// Where a stream stands. It has no buffers, so a stream that is used again starts it afresh.
struct StreamProgress {
  enum class State : std::uint8_t {
    head,     // Its field block is arriving.
    ready,    // It is to be answered, or it is parked.
    sending,  // Its body is going out.
    replied,  // The reply is all queued, but the client has not ended its side.
    closed,   // It stays until its last bytes have left the output.
  };

  std::uint32_t id = 0;
  State state = State::head;
  bool request_ended = false;
  Priority priority;
  int refusal = 0;  // A status, if the request is refused.
  TimePoint since;  // Of its state, or of its last progress.
  std::int64_t window = 0;
  std::uint64_t last_frame_number = 0;
  std::uint64_t place =
      0;  // In the queue of its urgency: the number of the frame that put it there.
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_queued = 0;
  std::uint64_t output_end = 0;  // The position in the output after its last frame so far.
};

/// One request and its reply.
struct Stream : StreamProgress {
  std::size_t memory_size() const { return sizeof *this + head.memory_size(); }

  RequestHead head;
  Exchange exchange;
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

}  // namespace baton::protocol::http2
