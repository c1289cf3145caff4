#pragma once

#include <exception>
#include <memory>

#include "config/config.hpp"
#include "server/protocol/http3/framing.hpp"
#include "server/quic/budgets.hpp"
#include "server/quic/closure.hpp"
#include "server/quic/ids.hpp"

namespace baton::quic {

using protocol::http3::QuicStream;

/// A client's first packet.
struct Opening {
  Path path;
  ngtcp2_pkt_hd header{};
  /// If it has come back with the token of a Retry: the ID to which it first sent.
  std::optional<std::string_view> original_id;
};

/// QUIC for one connection, by ngtcp2. What ends the connection throws Closure or Flood, and what
/// the owner throws is passed on.
class Transport final : Pinned, public protocol::http3::Quic {
 public:
  class Owner {
   public:
    /// Returns a new ID, under which the connection is found from now on.
    virtual std::string add_id() = 0;
    virtual void remove_id(std::string_view id) = 0;
    virtual void receive_tls(Level level, std::string_view bytes) = 0;
    /// No call about a stream comes before this one.
    virtual void on_established() = 0;
    /// The client has proved that it has this address.
    virtual void on_move(const Address& remote) = 0;
    virtual void receive(QuicStream& stream, std::string_view bytes, bool is_last) = 0;
    virtual void on_reset(const QuicStream& stream) = 0;
    virtual void on_close(const QuicStream& stream) = 0;

   protected:
    ~Owner() = default;
  };

  /// `owner` and `tokens` must outlive this.
  Transport(Owner& owner, const Tokens& tokens, const Opening& opening, std::string_view id,
            const config::Limits& limits, TimePoint now);

  ngtcp2_conn* native() const { return native_.get(); }
  protocol::http3::QuicStreams& streams() { return streams_; }
  const protocol::http3::QuicStreams& streams() const { return streams_; }
  const Address& local() const { return local_; }
  Address remote() const { return Address::of(ngtcp2_conn_get_path(native())->remote); }

  /// Returns false if the client has to be sent a Retry, after which this is of no more use.
  bool receive(const Path& path, std::string_view datagram, TimePoint now);
  /// Returns whether it could send more at once.
  bool send(Socket& socket, TimePoint now);
  void send_close(Socket& socket, const Closure& closure, TimePoint now);
  /// When send() is to be called at the latest.
  TimePoint expiry() const;
  /// How many more bytes the path takes before some are acknowledged.
  std::size_t congestion_room() const { return ngtcp2_conn_get_cwnd_left(native()); }
  /// Whether any of a stream's bytes have been acknowledged since the last call.
  bool take_progress() { return std::exchange(has_progress_, false); }
  /// Call this once after each round of receive(). Throws Flood.
  std::size_t checked_memory_size();

  QuicStream& open_own_stream() override;
  void stop_reading(std::uint64_t id, protocol::http3::ErrorCode code) override;
  void stop_writing(std::uint64_t id, protocol::http3::ErrorCode code) override;
  void widen(std::uint64_t id, std::uint64_t increment) override;
  std::uint64_t window_of(std::uint64_t id) const override;
  std::uint64_t connection_window() const override {
    return ngtcp2_conn_get_max_data_left(native());
  }
  Duration probe_timeout() const override;

 private:
  struct Free {
    void operator()(ngtcp2_conn* connection) const { ngtcp2_conn_del(connection); }
  };

  template <class Step>
  static int within_callback(void* transport, const Step& step);
  static int on_validation(const ngtcp2_path* path, ngtcp2_path_validation_result result,
                           void* data);
  static ngtcp2_callbacks make_callbacks();
  static void add_stream_callbacks(ngtcp2_callbacks& callbacks);
  void rethrow_failure();
  void close_stream(QuicStream& stream);

  Owner& owner_;
  const Tokens& tokens_;
  Address local_;
  LibraryMemory library_memory_;
  PacketAccount account_;
  protocol::http3::QuicStreams streams_;
  std::unique_ptr<ngtcp2_conn, Free> native_;
  std::exception_ptr failure_;
  bool has_progress_ = false;
  bool is_writing_packet_ = false;  // If that fails, ngtcp2 takes no other call.
  bool keeps_alive_ = false;
};

}  // namespace baton::quic
