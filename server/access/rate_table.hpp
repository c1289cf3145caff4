#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "config/config.hpp"
#include "core/shared_memory.hpp"

namespace baton::access {

/// Counts requests per client over all workers, in shared memory of a fixed size, with no lock.
/// For each client it keeps the time at which its allowance is whole again (GCRA). When a client's
/// places are all taken, the one with the least to remember is forgotten.
class RateTable {
 public:
  static SharedMemory make_memory();
  explicit RateTable(const SharedMemory& memory) : places_(memory.as<Place>()) {}

  /// As http::Services::charge. An IPv6 /64 is one client.
  Duration charge(std::uint64_t rule_id, const config::Rate& rate, const IpAddress& client,
                  TimePoint now);

 private:
  struct Place {
    std::atomic<std::uint64_t> key;
    std::atomic<std::int64_t> whole_at;  // In nanoseconds.
  };

  Place& place_for(std::uint64_t key);

  std::span<Place> places_;  // The first one's key is the hash's secret seed.
};

}  // namespace baton::access
