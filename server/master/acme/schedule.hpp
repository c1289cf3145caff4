#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>

// When certificates are ordered.
namespace baton::master::acme {

/// With a third of the lifetime left, which suits six days as well as ninety.
inline std::time_t renewal_time(std::time_t not_before, std::time_t not_after) {
  return not_after - (not_after - not_before) / 3;
}

/// How long to wait after `failures` in a row, of which there is at least one. `jitter` is from 0
/// to 1, and only lengthens the wait.
///
/// Let's Encrypt allows five failed validations of a name in an hour, and pauses a name that keeps
/// failing more than once a day. A try that never got as far as an order counts against no limit.
inline std::chrono::seconds backoff(std::uint64_t failures, bool placed_order, double jitter) {
  using namespace std::chrono_literals;
  using Delays = std::array<std::chrono::seconds, 8>;
  constexpr Delays after_order{2min, 10min, 30min, 1h, 3h, 6h, 12h, 24h};
  constexpr Delays before_order{2s, 5s, 15s, 1min, 2min, 5min, 15min, 30min};
  const Delays& delays = placed_order ? after_order : before_order;
  const std::chrono::seconds delay =
      delays.at(std::min<std::uint64_t>(failures, delays.size()) - 1);
  return delay + std::chrono::floor<std::chrono::seconds>(delay * jitter / 4);
}

}  // namespace baton::master::acme
