#pragma once

#include <deque>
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

  /// For one of the batch whose input is part of a TLS handshake, which may take milliseconds.
  /// Those that have begun go first, since the rest of a handshake is cheap.
  void add_handshake(Connection& connection, bool has_begun) {
    (has_begun ? begun_handshakes_ : new_handshakes_).push_back(&connection);
  }

  void remove(Connection& connection) {
    if (std::erase(ready_, &connection) > 0) return;
    for (auto* queue : {&unfinished_, &begun_handshakes_, &new_handshakes_}) {
      std::erase(*queue, &connection);
    }
  }

  void clear() {
    ready_.clear();
    for (auto* queue : {&unfinished_, &begun_handshakes_, &new_handshakes_}) queue->clear();
  }

  bool has_handshakes() const { return !begun_handshakes_.empty() || !new_handshakes_.empty(); }
  bool has_unfinished() const { return !unfinished_.empty() || has_handshakes(); }

  Connection& take_handshake() {
    std::deque<Connection*>& queue =
        begun_handshakes_.empty() ? new_handshakes_ : begun_handshakes_;
    Connection& next = *queue.front();
    queue.pop_front();
    return next;
  }

  /// Takes out those to serve in this turn. The result lasts until the next call.
  std::vector<Connection*>& take_batch() {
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
  std::deque<Connection*> begun_handshakes_;
  std::deque<Connection*> new_handshakes_;
  std::vector<Connection*> batch_;
};

}  // namespace baton::net
