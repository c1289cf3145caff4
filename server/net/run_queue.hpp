#pragma once

#include <deque>
#include <vector>

#include "core/event_loop.hpp"

namespace baton::net {

/// The connections that have work. None may be in it twice.
template <class Connection>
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
    if (std::erase(ready_, &connection) > 0 || std::erase(unfinished_, &connection) > 0) return;
    std::erase(handshakes_, &connection);
  }

  void clear() {
    ready_.clear();
    unfinished_.clear();
    handshakes_.clear();
  }

  bool has_unfinished() const { return !unfinished_.empty() || !handshakes_.empty(); }

  /// Takes out those to serve in this turn, and calls `receive` or else `shake_hands` for each. A
  /// TLS handshake may take milliseconds, so those wait in a queue of their own. The result lasts
  /// until the next call.
  template <class Receive, class ShakeHands>
  std::vector<Connection*>& take_batch(const Receive& receive, const ShakeHands& shake_hands) {
    batch_.clear();
    batch_.swap(ready_);
    for (std::size_t i = 0; i < max_unfinished_per_turn && !unfinished_.empty(); ++i) {
      batch_.push_back(unfinished_.front());
      unfinished_.pop_front();
    }
    std::erase_if(batch_, [&](Connection* connection) {
      const bool is_handshaking = connection->is_handshaking();
      is_handshaking ? handshakes_.push_back(connection) : receive(*connection);
      return is_handshaking;
    });
    if (!handshakes_.empty()) take_handshakes(shake_hands);
    return batch_;
  }

 private:
  // So that a turn stays short, and light clients quick, however many heavy ones there are.
  static constexpr std::size_t max_unfinished_per_turn = 16;
  static constexpr Duration handshake_time_per_turn = 2ms;

  /// One handshake with a large RSA key outlasts the budget. The next turn then has none, so that
  /// what arrived meanwhile does not wait for a second one.
  template <class ShakeHands>
  void take_handshakes(const ShakeHands& shake_hands) {
    if (std::exchange(handshakes_overran_, false)) return;
    const TimePoint deadline = steady_now() + handshake_time_per_turn;
    while (!handshakes_.empty() && !handshakes_overran_) {
      batch_.push_back(handshakes_.front());
      handshakes_.pop_front();
      shake_hands(*batch_.back());
      handshakes_overran_ = steady_now() >= deadline;
    }
  }

  EventLoop& loop_;
  std::vector<Connection*> ready_;
  std::deque<Connection*> unfinished_;
  std::deque<Connection*> handshakes_;
  std::vector<Connection*> batch_;
  bool handshakes_overran_ = false;
};

}  // namespace baton::net
