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
  CHECK(renewal_time(100 * day, 106 * day) == 104 * day);
}

}  // namespace
}  // namespace baton::master::acme
