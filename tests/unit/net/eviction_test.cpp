#include "server/net/eviction.hpp"

#include <set>

#include "tests/unit/support.hpp"

namespace baton::net {
namespace {

using Activity = Candidate::Activity;

Candidate random_candidate(test::Random& random) {
  constexpr std::array waits{0ms, 249ms, 250ms, 2999ms, 3000ms, 60'000ms};
  constexpr std::array<std::size_t, 4> sizes{0, 2000, min_memory_to_evict, 1'000'000};
  const auto activity = static_cast<Activity>(random.below(3));
  return {activity, random.pick(waits) + Duration(random.below(2)), random.pick(sizes),
          activity == Activity::idle ? 0 : random.below(3)};
}

/// The rules as the manual states them.
bool may_go(Resource resource, const Candidate& candidate) {
  if (candidate.activity == Activity::waiting) return false;
  if (resource == Resource::memory) return candidate.memory >= 8 * 1024;
  return candidate.without_progress >= (candidate.activity == Activity::idle ? 250ms : 3s);
}

bool goes_before(Resource resource, const Candidate& first, const Candidate& second) {
  if (resource == Resource::descriptors && (first.files > 0) != (second.files > 0)) {
    return first.files > 0;
  }
  if (resource != Resource::memory && first.activity != second.activity) {
    return first.activity == Activity::idle;
  }
  return first.without_progress > second.without_progress;
}

std::size_t frees(Resource resource, const Candidate& candidate) {
  if (resource == Resource::memory) return candidate.memory;
  return resource == Resource::descriptors ? 1 + candidate.files : 1;
}

TEST_CASE("an eviction frees what is short, from those with the least claim, and no more") {
  test::Random random(12);
  std::size_t victims_seen = 0;
  for (int round = 0; round < 3000; ++round) {
    CAPTURE(round);
    std::vector<Candidate> all(random.below(25));
    for (Candidate& candidate : all) candidate = random_candidate(random);
    const auto resource = static_cast<Resource>(random.below(3));
    const std::size_t amount = random.below(resource == Resource::memory ? 4'000'000 : 10);

    const std::vector<std::size_t> victims = choose_victims({resource, amount}, all);
    const std::set<std::size_t> chosen(victims.begin(), victims.end());
    REQUIRE(chosen.size() == victims.size());
    std::size_t freed = 0;
    for (const std::size_t victim : victims) {
      REQUIRE(freed < amount);
      REQUIRE(may_go(resource, all.at(victim)));
      freed += frees(resource, all[victim]);
    }
    for (std::size_t kept = 0; kept < all.size(); ++kept) {
      if (chosen.contains(kept) || !may_go(resource, all[kept])) continue;
      REQUIRE(freed >= amount);
      for (const std::size_t victim : victims) {
        REQUIRE_FALSE(goes_before(resource, all[kept], all[victim]));
      }
    }
    victims_seen += victims.size();
  }
  CHECK(victims_seen > 3000);
}

}  // namespace
}  // namespace baton::net
