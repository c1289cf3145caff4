#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "core/output_queue.hpp"
#include "server/files/body_reader.hpp"
#include "server/tls/stream.hpp"
#include "server/worker/send_depth.hpp"

namespace baton::worker {

/// What all of a worker's transports share, so that an idle one owns no buffer.
struct TransportCommons {
  static constexpr std::size_t read_size = 16 * 1024;

  files::BodyReader& reader;
  bool is_frugal = false;       // Memory is short, so take in and encrypt little at a time.
  std::size_t deep_queues = 0;  // For SendDepth.
  std::array<char, read_size> received{};
  std::array<char, read_size + 2 * tls::max_record_size> plain{};
  std::string wire;  // TLS records on their way to the socket.
};

enum class Sent {
  all,
  some,     // The turn's share is used up.
  blocked,  // By a full socket, or by the disk.
  failed,   // The client is gone, or a file has changed or cannot be read.
};

/// Moves bytes between a session and a non-blocking socket, plain or through TLS. It alone chooses
/// between send, sendfile and encryption.
class Transport {
 public:
  explicit Transport(UniqueFd socket) : socket_(std::move(socket)) {}

  /// TLS starts with the first bytes, unless they are plainly something else.
  void expect_tls(const tls::Context& context, const http::HostTable& hosts, tls::Buffers buffers);
  /// Null on a plain connection, and until the first bytes on another.
  const tls::Stream* tls() const {
    return secure_ && secure_->stream ? &*secure_->stream : nullptr;
  }
  bool expects_tls() const { return secure_ != nullptr; }

  int socket() const { return socket_.get(); }
  UniqueFd take_socket() { return std::move(socket_); }

  /// Takes epoll's edge-triggered flags.
  void note_events(std::uint32_t events);
  bool has_input() const;
  bool has_backlog() const { return secure_ && !secure_->backlog.empty(); }
  bool may_have_input() const { return readable_; }
  bool waits_for_disk() const { return disk_wait_ != nullptr; }
  bool input_ended() const { return input_ended_; }
  /// Reads once. The result lasts until the next call on any transport.
  std::string_view receive(TransportCommons& commons);

  /// Sends one turn's share of `output`, with as few calls as it can. `waker` is woken when a
  /// wait for the disk is over. `last` says that the socket closes next.
  Sent send(OutputQueue& output, bool last, TransportCommons& commons, Waker& waker);
  /// Sends what TLS has left over from earlier calls.
  Sent flush();
  /// Ends our side, once all is flushed. Input is thrown away from now on.
  void shut_down();

  /// Bytes that were written but that the peer has not yet acknowledged.
  int unacknowledged() const;
  /// Makes closing the socket discard them.
  void discard_on_close() const;
  std::size_t buffer_size() const;

 private:
  struct Secure {
    const tls::Context& context;
    const http::HostTable& hosts;
    tls::Buffers buffers;
    std::optional<tls::Stream> stream;
    std::string backlog;      // Records that the socket has not taken.
    bool is_blocked = false;  // It has refused them.
    // It follows what the socket takes, so that a slow client leaves little backlog.
    std::size_t records_per_write = 4;
  };

  std::string_view decrypt(std::string_view bytes, TransportCommons& commons);
  Sent warm_up(OutputQueue& output, TransportCommons& commons, Waker& waker);
  Sent send_memory(OutputQueue& output, bool last);
  Sent send_file(OutputQueue& output, std::uint64_t size, TransportCommons& commons);
  Sent send_records(OutputQueue& output, bool last, TransportCommons& commons);
  Sent send_wire(std::string_view wire, int flags = 0);

  UniqueFd socket_;
  bool readable_ = true;
  bool end_announced_ = false;  // The client has closed its side, perhaps behind unread bytes.
  bool input_ended_ = false;
  bool shutting_down_ = false;
  SendDepth depth_;
  std::unique_ptr<Secure> secure_;
  std::unique_ptr<Wait> disk_wait_;
};

}  // namespace baton::worker
