#pragma once

#include "server/protocol/http3/quic_streams.hpp"
#include "server/quic/budgets.hpp"
#include "server/quic/socket.hpp"

namespace baton::quic {

/// One connection's sending in one turn. It fills packets from the streams that are in line, and
/// gives the kernel as many as it can in one call.
class Sender : Pinned {
 public:
  Sender(ngtcp2_conn* connection, protocol::http3::QuicStreams& streams, PacketAccount& account,
         Socket& socket)
      : connection_(connection), streams_(streams), account_(account), socket_(socket) {}

  /// Returns whether it has stopped only for its share of the turn. Throws Closure.
  bool run(const Address& local, TimePoint now);

 private:
  std::size_t write_packet(std::uint8_t* out, ngtcp2_path& path, ngtcp2_tstamp now);
  void note_taken(protocol::http3::QuicStream& stream, std::size_t count);

  ngtcp2_conn* connection_;
  protocol::http3::QuicStreams& streams_;
  PacketAccount& account_;
  Socket& socket_;
};

/// What an IPv6 packet of 1,500 bytes has room for.
constexpr std::size_t max_datagram_size = 1452;

}  // namespace baton::quic
