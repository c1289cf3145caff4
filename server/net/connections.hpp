#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/net/connection.hpp"
#include "server/net/connection_set.hpp"
#include "server/net/connection_table.hpp"

namespace baton::net {

/// Owns a worker's connections, and serves the ready ones once in each turn.
class Connections final : Pinned, public ConnectionSet {
 public:
  /// All of these must outlive this.
  Connections(EventLoop& loop, Application& application, tls::Context& tls,
              const MemoryBudget& memory, ipc::WorkerStats& stats);

  /// Gives every connection another config for its next request. One whose address is no longer
  /// served, or has another purpose, winds down under the config that it has.
  void use(std::shared_ptr<const Endpoints> endpoints, const config::Limits& limits);
  /// Where `socket` has its local address. Null if that is not served.
  std::shared_ptr<const Endpoint> endpoint_of(int socket) const;

  void add(UniqueFd socket, Client client);
  void adopt(ipc::HandedOver handed_over);
  std::size_t size() const override { return table_.size() + handover_.waiting(); }

  /// Reads from every ready connection, and only then answers. The file cache relies on the order.
  void run_batch();
  void add_candidates(std::vector<Candidate>& candidates) const override;
  void evict(std::span<const std::size_t> places, ipc::CloseReason reason) override;

  /// Moves each connection to one of `inboxes` once it is between requests. Those that cannot, and
  /// those at an address that `still_served` does not cover, wind down instead.
  void hand_over(std::vector<UniqueFd> inboxes, std::vector<SocketAddress> still_served);
  /// For a stop.
  void wind_down();
  /// Ends all connections now, and logs what they had sent.
  void close_all(ipc::CloseReason reason);

 private:
  Connection& insert(UniqueFd socket, Client client);
  void serve(Connection& connection);
  void drain(std::vector<SocketAddress> still_served);
  void apply_drain(Connection& connection);

  std::shared_ptr<const Endpoints> endpoints_;
  config::Limits limits_;
  ipc::WorkerStats& stats_;
  RunQueue<Connection> run_queue_;
  Transports transports_;
  protocol::Sessions sessions_;
  observe::CloseLog close_log_;
  const Dependencies shared_;
  ConnectionTable<Connection> table_{run_queue_};
  ipc::HandoverSender handover_;
  std::optional<std::vector<SocketAddress>> still_served_;  // Set while draining.
  bool is_stopping_ = false;
};

}  // namespace baton::net
