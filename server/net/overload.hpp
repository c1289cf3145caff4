#pragma once

#include <array>

#include "core/event_loop.hpp"
#include "core/memory_budget.hpp"
#include "server/net/connection_set.hpp"

namespace baton::net {

/// The one owner of overload. It notices what a worker is short of, and has that much evicted.
/// Each eviction looks at every connection, so it frees a little more than is needed just now.
class Overload : Pinned {
 public:
  /// All of these must outlive this.
  Overload(EventLoop& loop, ConnectionSet& connections, const MemoryBudget& memory)
      : loop_(loop), sets_{&connections}, memory_(memory) {}
  void add(ConnectionSet& connections) { sets_.push_back(&connections); }

  std::size_t connection_count() const;

  void set_max_connections(std::size_t count) { max_connections_ = count; }
  bool is_full() const { return connection_count() >= max_connections_; }
  /// For a client that waits to be accepted. Returns whether it fits now.
  bool make_room();
  /// For when a call has failed for want of a descriptor.
  void free_descriptors();
  /// Call this after every turn.
  void keep_to_memory_budget();

  /// Closes those that choose_victims() picks.
  void evict(Shortage shortage);

 private:
  EventLoop& loop_;
  std::vector<ConnectionSet*> sets_;
  const MemoryBudget& memory_;
  std::size_t max_connections_ = 0;
  std::array<TimePoint, 3> next_search_;  // By Resource.
  log::Throttle limit_reports_;
};

}  // namespace baton::net
