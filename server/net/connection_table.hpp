#pragma once

#include <memory>
#include <vector>

#include "server/net/run_queue.hpp"

namespace baton::net {

/// Owns connections, in no order, and removes any of them in constant time.
template <class Connection>
class ConnectionTable : Pinned {
 public:
  /// `run_queue` must outlive this.
  explicit ConnectionTable(RunQueue<Connection>& run_queue) : run_queue_(run_queue) {}
  ~ConnectionTable() { clear(); }

  Connection& insert(std::unique_ptr<Connection> connection) {
    connection->set_index(static_cast<std::uint32_t>(entries_.size()));
    return *entries_.emplace_back(std::move(connection));
  }

  /// The last one takes its place.
  void erase(Connection& connection) {
    const std::uint32_t index = connection.index();
    entries_.back()->set_index(index);
    std::swap(entries_[index], entries_.back());
    entries_.pop_back();
  }

  void clear() {
    // Each would otherwise search the run queue for itself.
    run_queue_.clear();
    entries_.clear();
  }

  std::size_t size() const { return entries_.size(); }
  Connection& operator[](std::size_t index) const { return *entries_[index]; }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  RunQueue<Connection>& run_queue_;
  std::vector<std::unique_ptr<Connection>> entries_;
};

}  // namespace baton::net
