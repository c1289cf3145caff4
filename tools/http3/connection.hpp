// One HTTP/3 connection on a UDP socket of its own. A subclass learns what happens on it.

#pragma once

#include <nghttp3/nghttp3.h>
#include <ngtcp2/ngtcp2.h>
#include <ngtcp2/ngtcp2_crypto.h>
#include <poll.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tools/http3/tls_session.hpp"
#include "tools/http3/udp_socket.hpp"

namespace client {

using StreamId = std::int64_t;
using Nanoseconds = std::uint64_t;

Nanoseconds now();
void poll_until(std::span<pollfd> descriptors, Nanoseconds deadline);

class Connection {
 public:
  explicit Connection(const Target& target);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  int socket() const { return socket_->descriptor(); }
  bool is_closed() const { return is_closed_; }
  Nanoseconds expiry() const;
  void receive();
  // Runs the timers that are due, and sends what there is to send.
  void flush();
  void close();

  // These two give -1 while the server allows no further stream.
  StreamId request(const Fields& fields, bool has_body);
  // The bytes of a raw stream bypass nghttp3. The subclass must open the control stream this way,
  // which lets a test put any frame on it.
  StreamId open_raw(bool is_bidirectional);
  void write(StreamId stream, std::string_view bytes, bool is_last);
  void cancel(StreamId stream, std::uint64_t code);
  // Widens the window of a stream, or with -1 that of the connection.
  void grant(StreamId stream, std::uint64_t size);

  // Changes the socket without QUIC's knowledge, as a NAT does.
  void rebind(const std::string& source);
  // These two give false while QUIC does not allow them yet.
  bool migrate(const std::string& source);
  bool update_key();

  const TlsSession& tls() const { return tls_; }

 private:
  friend struct Callbacks;

  // ngtcp2 does not copy what it sends, so the chunks stay as long as the connection.
  struct Outgoing {
    bool is_raw = false;
    std::deque<std::string> chunks;
    std::size_t next = 0;
    std::size_t offset = 0;
    bool has_last = false;
    bool is_blocked = false;
  };

  // What is offered to the next packet.
  struct Piece {
    StreamId stream = -1;
    nghttp3_vec bytes{};
    int is_last = 0;
    Outgoing* raw = nullptr;
  };

  virtual void on_ready() = 0;
  virtual void on_retry() {}
  virtual void on_ticket() {}
  virtual void on_field(StreamId stream, std::string_view name, std::string_view value) = 0;
  virtual void on_data(StreamId stream, std::string_view bytes) = 0;
  virtual void on_end(StreamId stream) = 0;
  virtual void on_reset(StreamId stream, std::uint64_t code) = 0;
  virtual void on_goaway(StreamId first_refused) = 0;
  // `how` is "application" or "transport" for the server's CONNECTION_CLOSE, "stateless reset", or
  // the name of an error that this side found.
  virtual void on_closed(std::string_view how, std::uint64_t code) = 0;

  void start_quic();
  void join_tls();
  void start_http();
  void read_packet(std::span<const std::uint8_t> packet);
  Piece next_piece();
  void advance(const Piece& piece, std::size_t size);
  bool send_packet();
  void fail(int error);

  const Target& target_;
  std::unique_ptr<UdpSocket> socket_;
  ngtcp2_path_storage path_{};
  ngtcp2_crypto_conn_ref reference_{};
  TlsSession tls_;
  Owned<ngtcp2_conn> quic_{nullptr, ngtcp2_conn_del};
  Owned<nghttp3_conn> http_{nullptr, nghttp3_conn_del};
  std::map<StreamId, Outgoing> outgoing_;
  std::string_view cause_;
  bool is_ready_ = false;
  bool is_closed_ = false;
};

}  // namespace client
