#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/net/connection_table.hpp"
#include "server/net/overload.hpp"
#include "server/quic/connection.hpp"

// The way of a packet:
// 1. The kernel picks a worker's socket by the connection ID, as master/quic_sockets has told it.
// 2. `connections` finds the packet's connection, opens one, or has `stateless` send a Retry or a
//    reset.
// 3. `transport` gives it to ngtcp2. `handshake` runs the same tls::Stream as TCP does, and
//    `protection` turns its secrets into packet keys. `budgets` has the limits that ngtcp2 lacks.
// 4. protocol/http3 reads the frames, and protocol/multiplex answers as it does for HTTP/2.
// 5. The reply stays in its stream's send buffer until it is acknowledged. `sender` makes the
//    packets.
namespace baton::quic {

/// Owns a worker's UDP sockets and QUIC connections. It takes each packet to its connection, admits
/// new ones, and serves the ready ones once in each turn.
class Connections final : Pinned, public net::ConnectionSet {
 public:
  /// All of these must outlive this. `tls` is the context for TCP, which lends its credentials.
  Connections(EventLoop& loop, net::Application& application, const tls::Context& tls,
              const MemoryBudget& memory, ipc::WorkerStats& stats, net::Overload& overload,
              SharedMemory peers);

  /// Takes the UDP sockets out of what the master has sent, and leaves the listeners of TCP.
  /// A connection at an address that is no longer served winds down under the config that it has.
  void use(std::shared_ptr<const net::Endpoints> endpoints, const config::Limits& limits,
           std::string key, std::vector<UniqueFd>& sockets);
  /// The same with the config that it has, once a port has become free.
  void use(std::vector<UniqueFd>& sockets);
  void start();

  // The two steps of a turn. All requests are read before any is answered, as over TCP.
  void receive();
  void run_batch();

  /// No connection can move to another worker, so all wind down.
  void drain(bool has_successors);
  void close_all(ipc::CloseReason reason);

  std::size_t size() const override { return table_.size(); }
  void add_candidates(std::vector<net::Candidate>& candidates) const override;
  void evict(std::span<const std::size_t> places, ipc::CloseReason reason) override;

 private:
  void close_unused_sockets();
  void receive_from(const std::shared_ptr<Socket>& socket);
  void dispatch(const std::shared_ptr<Socket>& socket, const Path& path, std::string_view datagram);
  void admit(const std::shared_ptr<Socket>& socket, const Path& path, std::string_view datagram);
  std::size_t excess_memory() const;
  void shed_idle();
  bool is_under_pressure() const;
  /// Null unless HTTP/3 is served there.
  std::shared_ptr<const net::Endpoint> endpoint_at(const Socket& socket,
                                                   const SocketAddress& local) const;

  std::shared_ptr<const net::Endpoints> endpoints_;
  config::Limits limits_;
  ipc::WorkerStats& stats_;
  net::Overload& overload_;
  net::RunQueue<Connection> run_queue_;
  observe::CloseLog close_log_;
  tls::Context tls_;
  Tokens tokens_;
  ConnectionsById by_id_;
  Peers peers_;
  protocol::http3::Workspace http3_;
  std::size_t unproven_count_ = 0;
  const Dependencies shared_;
  std::vector<std::shared_ptr<Socket>> sockets_;
  std::vector<std::shared_ptr<Socket>>
      old_sockets_;  // Each stays for as long as it has connections.
  net::ConnectionTable<Connection> table_{run_queue_};
  std::optional<TimePoint> admits_until_;  // Set while draining.
  TimePoint next_shedding_;
  bool has_adapted_tls_ = false;
  bool is_started_ = false;
};

}  // namespace baton::quic
