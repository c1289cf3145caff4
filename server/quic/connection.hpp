#pragma once

#include <optional>
#include <unordered_map>

#include "core/text.hpp"
#include "server/net/connection_base.hpp"
#include "server/net/eviction.hpp"
#include "server/protocol/http3/session.hpp"
#include "server/quic/handshake.hpp"
#include "server/quic/peers.hpp"
#include "server/quic/transport.hpp"

namespace baton::quic {

class Connection;
using ConnectionsById = std::unordered_map<std::string, Connection*, StringHash, std::equal_to<>>;

struct Dependencies : net::WorkerParts<Connection> {
  tls::Context& tls;
  const Tokens& tokens;
  ConnectionsById& by_id;
  Peers& peers;
  protocol::http3::Workspace& http3;
  std::size_t& unproven_count;  // Of the handshakes whose client may have forged its address.
};

/// One client: a QUIC transport, with first a handshake and then an HTTP/3 session over it.
/// Packets and timers put it in the run queue, and serve() answers in its turn.
class Connection final : public net::ConnectionBase<Connection, Dependencies>, Transport::Owner {
 public:
  Connection(const Dependencies& worker, std::shared_ptr<Socket> socket, const Opening& opening,
             std::shared_ptr<const net::Endpoint> endpoint);
  /// Cuts short whatever is under way.
  ~Connection();

  /// Its next request is served by another config.
  void use(std::shared_ptr<const net::Endpoint> endpoint);

  /// Returns false if the client has to be sent a Retry, in which case this closes.
  bool receive(const Path& path, std::string_view id, std::string_view datagram);
  /// Whether its next step is the costly part of a handshake.
  bool is_handshaking() const { return !closure_ && handshake_ && handshake_->can_proceed(); }
  void shake_hands();
  /// Returns whether it stays open.
  bool serve();

  /// Closes after the requests that arrive within `grace`.
  void wind_down(Duration grace);
  /// Tells the client now. The connection must then be destroyed.
  void close(Closure closure);
  void close(ipc::CloseReason reason);
  net::Candidate as_candidate() const;
  const Socket& socket() const { return *socket_; }
  SocketAddress local_address() const { return transport_.local().plain(); }

 private:
  std::size_t room(std::size_t wanted) override;
  bool sends_in_place() const override { return false; }

  std::string add_id() override;
  void remove_id(std::string_view id) override;
  void receive_tls(Level level, std::string_view bytes) override;
  void on_established() override;
  void on_move(const Address& remote) override { client_.address = remote.plain().ip; }
  void receive(QuicStream& stream, std::string_view bytes, bool is_last) override;
  void on_reset(const QuicStream& stream) override { session_.value().note_reset(stream); }
  void on_close(const QuicStream& stream) override { session_.value().note_close(stream); }

  /// Whatever ends the connection during `step` becomes its closure.
  template <class Step>
  void attempt(const Step& step);
  void take_turn();
  /// When it is closed for want of progress, and why.
  std::pair<TimePoint, ipc::CloseReason> limit() const;

  std::shared_ptr<Socket> socket_;
  std::string server_name_;
  std::vector<std::string> ids_;
  Transport transport_;
  std::unique_ptr<Handshake> handshake_;
  std::optional<protocol::http3::Session> session_;
  std::optional<Closure> closure_;
  std::optional<Duration> grace_;  // Set once it winds down.
  TimePoint last_progress_;
  Peers::Entry peer_;
  Timer timer_;
  MemoryBudget::Charge charge_;
  bool is_unproven_;
};

}  // namespace baton::quic
