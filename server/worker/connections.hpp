#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "server/worker/connection.hpp"

namespace baton::worker {

/// Owns a worker's connections, and serves the ready ones once in each turn.
class Connections : Pinned {
 public:
  Connections(EventLoop& loop, Service& service, const config::Limits& limits,
              const Endpoints& endpoints, std::size_t max_count);

  void add(UniqueFd socket, Client client);
  void adopt(ipc::HandedOver traveller);
  /// Whether one more connection fits, if need be in place of the one that has waited longest.
  bool has_room();
  /// For when the process is out of descriptors: closes a few of those that have waited longest.
  void free_descriptors();
  std::size_t size() const { return idle_.size() + busy_.size() + courier_.waiting(); }

  /// Reads from every ready connection, and only then answers. The file cache relies on the order.
  void run_batch();

  /// Moves each connection to one of `inboxes` once it is between requests. Those at an address
  /// that `still_served` does not cover wind down instead.
  void hand_over(std::vector<UniqueFd> inboxes, std::vector<SocketAddress> still_served);
  void wind_down();
  /// Ends all connections now, and logs what they had sent.
  void close_all();

 private:
  Connection& insert(UniqueFd socket, Client client);
  Connection* find_idle();
  Connection* find_stalled();
  Connection* find_victim();
  void evict(Connection& connection);
  void keep_to_memory_budget();
  void evict_if_over_limit();
  void drain(std::vector<SocketAddress> still_served);
  void apply_drain(Connection& connection);
  std::size_t serve_group(std::span<Connection*> waiting);
  void serve(Connection& connection);

  Commons commons_;
  const Endpoints& endpoints_;
  std::size_t max_count_;
  // Each is ordered by waiting_since(), oldest first.
  std::list<Connection> idle_;
  std::list<Connection> busy_;
  std::list<Connection> evicted_;  // Until the next batch.
  std::vector<Connection*> batch_;
  ipc::HandoverSender courier_;
  std::optional<std::vector<SocketAddress>> still_served_;  // Set while draining.
  TimePoint next_memory_sweep_;
  log::Throttle limit_reports_;
};

}  // namespace baton::worker
