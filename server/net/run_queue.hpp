#pragma once

#include <deque>
#include <span>
#include <vector>

#include "core/event_loop.hpp"

namespace baton::net {

class Connection;

/// The connections that have work. None may be in it twice.
class RunQueue : Pinned {
 public:
  explicit RunQueue(EventLoop& loop) : loop_(loop) {}

  /// For one that has had an event. It is served in the next batch.
  void add(Connection& connection) {
    ready_.push_back(&connection);
    loop_.skip_next_wait();
  }

  /// For one whose share of a turn was not enough. It waits behind the others of its kind.
  void add_unfinished(Connection& connection) { unfinished_.push_back(&connection); }

  void remove(Connection& connection) {
    if (std::erase(ready_, &connection) == 0) std::erase(unfinished_, &connection);
  }

  bool has_unfinished() const { return !unfinished_.empty(); }

  /// Takes out those to serve in this turn. The result lasts until the next call.
  std::span<Connection*> take_batch() {
    batch_.clear();
    batch_.swap(ready_);
    for (std::size_t i = 0; i < max_unfinished_per_turn && !unfinished_.empty(); ++i) {
      batch_.push_back(unfinished_.front());
      unfinished_.pop_front();
    }
    return batch_;
  }

 private:
  // So that a turn stays short, and light clients quick, however many heavy ones there are.
  static constexpr std::size_t max_unfinished_per_turn = 16;

  EventLoop& loop_;
  std::vector<Connection*> ready_;
  std::deque<Connection*> unfinished_;
  std::vector<Connection*> batch_;
};

}  // namespace baton::net
