#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>

// When certificates are ordered.
namespace baton::master::acme {

/// Both times are 0 if there is no certificate.
struct Lifetime {
  std::time_t not_before = 0;
  std::time_t not_after = 0;
};

/// With a third of the lifetime left, which suits six days as well as ninety.
inline std::time_t renewal_time(Lifetime lifetime) {
  return lifetime.not_after - (lifetime.not_after - lifetime.not_before) / 3;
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

/// Caps a wait at a quarter of the time to the expiry, or since it, so that tries are densest when
/// they matter most. For a certificate of a day or more, the cap is at least half an hour, which
/// keeps within the limit on failed validations.
inline std::chrono::seconds longest_wait(Lifetime lifetime, std::time_t now) {
  const std::time_t least =
      std::clamp<std::time_t>((lifetime.not_after - lifetime.not_before) / 48, 1, 30L * 60);
  return std::chrono::seconds(std::max(std::abs(lifetime.not_after - now) / 4, least));
}

/// Let's Encrypt gives an account 300 new orders at once, and one more every 36 seconds. This
/// leaves 50 of them for renewals, which are counted but never held back.
struct Allowance {
  static constexpr std::time_t seconds_per_order = 36;
  static constexpr std::time_t burst = 250;

  std::time_t next_free() const { return whole_at - (burst - 1) * seconds_per_order; }
  void take(std::time_t now) {
    whole_at = std::clamp(whole_at, now, now + 300 * seconds_per_order) + seconds_per_order;
  }
  void give_back() { whole_at -= seconds_per_order; }

  std::time_t whole_at = 0;
};

}  // namespace baton::master::acme
