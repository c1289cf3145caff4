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
  void add_handshake(Connection& connection) { handshakes_.push_back(&connection); }

  void remove(Connection& connection) {
    if (std::erase(ready_, &connection) > 0 || std::erase(unfinished_, &connection) > 0) return;
    std::erase(handshakes_, &connection);
  }

  void clear() {
    ready_.clear();
    unfinished_.clear();
    handshakes_.clear();
  }

  bool has_handshakes() const { return !handshakes_.empty(); }
  bool has_unfinished() const { return !unfinished_.empty() || has_handshakes(); }

  Connection& take_handshake() {
    Connection& next = *handshakes_.front();
    handshakes_.pop_front();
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
  std::deque<Connection*> handshakes_;
  std::vector<Connection*> batch_;
};

}  // namespace baton::net
