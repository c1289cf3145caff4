#include "server/quic/sender.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "server/quic/closure.hpp"

namespace baton::quic {
namespace {

using protocol::http3::QuicStream;

/// Datagrams for one path that can leave in one call. All have the path's full size but the last.
class Batch {
 public:
  explicit Batch(Socket& socket) : socket_(socket) {}

  /// Where the next one is to be written.
  std::uint8_t* end() const { return buffer().data() + size_; }

  void add(const Path& path, std::size_t size, std::size_t full_size) {
    // A probe for a larger size, or for another path, goes alone.
    if (size_ > 0 && (size > full_size || path.remote != path_.remote)) {
      const std::uint8_t* datagram = end();
      flush();
      std::memmove(end(), datagram, size);
    }
    path_ = path;
    each_ = size_ == 0 ? size : each_;
    size_ += size;
    if (size != full_size || size_ + max_datagram_size > max_batch_size) flush();
  }

  void flush() {
    if (size_ > 0) socket_.send(path_, text_of(buffer().data(), std::exchange(size_, 0)), each_);
  }

 private:
  static std::array<std::uint8_t, max_batch_size>& buffer() {
    static std::array<std::uint8_t, max_batch_size> bytes;
    return bytes;
  }

  Socket& socket_;
  Path path_;
  std::size_t size_ = 0;
  std::size_t each_ = 0;
};

}  // namespace

bool Sender::run(const Address& local, TimePoint now) {
  const std::size_t full_size = ngtcp2_conn_get_path_max_tx_udp_payload_size(connection_);
  const std::size_t share =
      std::clamp(send_quantum(connection_), 10 * full_size, max_batch_size - max_datagram_size);
  Batch batch(socket_);
  Path path{local, local};
  std::size_t total = 0;
  while (total < share) {
    ngtcp2_path native = path.native();
    const std::size_t size = write_packet(batch.end(), native, timestamp(now));
    if (size == 0) break;
    batch.add(path, size, full_size);
    total += size;
  }
  batch.flush();
  return total >= share;
}

/// Returns its size, or 0 if there is nothing that may be sent now.
std::size_t Sender::write_packet(std::uint8_t* out, ngtcp2_path& path, ngtcp2_tstamp now) {
  while (true) {
    QuicStream* stream = streams_.next();
    const bool has_window = stream != nullptr && (stream->output.unsent() == 0 ||
                                                  ngtcp2_conn_get_max_data_left(connection_) > 0);
    if (!has_window) stream = nullptr;
    std::array<std::string_view, 4> parts;
    std::array<ngtcp2_vec, parts.size()> vectors{};
    std::size_t count = 0;
    std::size_t offered = 0;
    for (const std::string_view part :
         has_window ? stream->output.gather(parts) : std::span<std::string_view>()) {
      vectors[count++] = {const_cast<std::uint8_t*>(bytes_of(part)), part.size()};
      offered += part.size();
    }
    const bool is_last = has_window && stream->output_ends && offered == stream->output.unsent();
    ngtcp2_ssize taken = -1;
    const ngtcp2_ssize result = ngtcp2_conn_writev_stream(
        connection_, &path, nullptr, out, max_datagram_size, &taken,
        NGTCP2_WRITE_STREAM_FLAG_MORE | (is_last ? NGTCP2_WRITE_STREAM_FLAG_FIN : 0),
        has_window ? static_cast<std::int64_t>(stream->id) : -1, vectors.data(), count, now);
    if (has_window && taken >= 0) note_taken(*stream, static_cast<std::size_t>(taken));
    if (has_window &&
        (result == NGTCP2_ERR_STREAM_DATA_BLOCKED || result == NGTCP2_ERR_STREAM_SHUT_WR)) {
      stream->is_blocked = true;
      streams_.pass();
    } else if (result != NGTCP2_ERR_WRITE_MORE) {
      check(result);
      return static_cast<std::size_t>(result);
    }
  }
}

void Sender::note_taken(QuicStream& stream, std::size_t count) {
  stream.output.note_sent(count);
  account_.note_useful_packet();
  if (stream.output.unsent() == 0) streams_.pass();
}

}  // namespace baton::quic
