#include "server/master/acme/schedule.hpp"
#include "tests/unit/support.hpp"

namespace baton::master::acme {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a name that always fails keeps within Let's Encrypt's limits") {
  std::chrono::seconds elapsed{};
  for (std::uint64_t failures = 1; failures < 100; ++failures) {
    const std::chrono::seconds wait = backoff(failures, true, 0);
    elapsed += wait;
    if (failures >= 4) CHECK((elapsed > 1h));  // So no hour has a fifth try.
    if (failures >= 8) CHECK((wait >= 24h));
    CHECK((backoff(failures, true, 0.99) > wait));
  }
}

TEST_CASE("a six-day certificate is renewed with two days left") {
  constexpr std::time_t day = 86'400;
  CHECK(renewal_time({100 * day, 106 * day}) == 104 * day);
}

TEST_CASE("a 24-hour certificate outlives any fault that ends half an hour before it does") {
  constexpr std::time_t hour = 3600;
  constexpr Lifetime lifetime{1000 * hour, 1024 * hour};
  for (const double jitter : {0.0, 0.5, 0.99}) {
    std::vector<std::time_t> tries{renewal_time(lifetime)};
    while (tries.back() < lifetime.not_after + 1000 * hour) {
      const auto wait =
          std::min(backoff(tries.size(), true, jitter), longest_wait(lifetime, tries.back()));
      tries.push_back(tries.back() + wait.count());
      if (tries.size() > 5) CHECK(tries.back() - tries[tries.size() - 6] > hour);
    }
    CHECK(*(std::ranges::lower_bound(tries, lifetime.not_after) - 1) >=
          lifetime.not_after - hour / 2);
    CHECK(tries.back() - tries[tries.size() - 2] >= 24 * hour);
  }
}

TEST_CASE("the allowance gives 250 orders at once, and then one in 36 seconds") {
  constexpr std::time_t start = 1'000'000;
  Allowance allowance;
  int orders = 0;
  for (std::time_t now = start; now <= start + 3600; ++now) {
    for (; allowance.next_free() <= now; ++orders) allowance.take(now);
    CHECK(orders == 250 + (now - start) / 36);
  }
}

}  // namespace
}  // namespace baton::master::acme
