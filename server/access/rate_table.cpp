#include "server/access/rate_table.hpp"

#include <xxhash.h>

#include <algorithm>

#include "core/resources.hpp"

namespace baton::access {
namespace {

constexpr std::size_t ways = 4;  // One cache line.
constexpr std::size_t buckets = 65536;

}  // namespace

SharedMemory RateTable::make_memory() {
  SharedMemory memory((buckets + 1) * ways * sizeof(Place));
  memory.as<Place>().front().key = random_number();
  return memory;
}

RateTable::Place& RateTable::place_for(std::uint64_t key) {
  const std::span<Place> bucket = places_.subspan((1 + key % buckets) * ways, ways);
  while (true) {
    Place* oldest = &bucket.front();
    for (Place& place : bucket) {
      if (place.key == key) return place;
      if (place.whole_at < oldest->whole_at) oldest = &place;
    }
    std::uint64_t previous = oldest->key;
    std::int64_t inherited = oldest->whole_at;
    if (previous == key || !oldest->key.compare_exchange_strong(previous, key)) continue;
    oldest->whole_at.compare_exchange_strong(inherited, 0);
    return *oldest;
  }
}

Duration RateTable::charge(std::uint64_t rule_id, const config::Rate& rate, const IpAddress& client,
                           TimePoint now) {
  using std::chrono::nanoseconds;
  const std::int64_t period = nanoseconds(rate.period).count();
  const std::int64_t cost = period / static_cast<std::int64_t>(rate.requests);
  const std::int64_t allowance =
      rate.burst != 0 ? cost * static_cast<std::int64_t>(rate.burst) : period;
  const IpAddress network = client.is_v4() ? client : masked(client, 64);
  // With the cost in the key, a reload that changes a rate starts its counts afresh.
  const std::uint64_t seed =
      places_.front().key ^ rule_id ^ (static_cast<std::uint64_t>(cost) << 20);
  Place& place = place_for(XXH3_64bits_withSeed(network.bytes.data(), network.bytes.size(), seed));

  const std::int64_t time = nanoseconds(now.time_since_epoch()).count();
  std::int64_t whole_at = place.whole_at;
  while (true) {
    const std::int64_t next = std::max(whole_at, time) + cost;
    const std::int64_t excess = next - time - allowance;
    if (excess > 0) return std::chrono::ceil<Duration>(nanoseconds(excess));
    if (place.whole_at.compare_exchange_weak(whole_at, next)) return 0ms;
  }
}

}  // namespace baton::access
