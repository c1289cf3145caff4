#include "core/cache.hpp"

#include <map>

#include "tests/unit/support.hpp"

namespace baton::files {
namespace {

TEST_CASE("a cache keeps to its capacity, and never returns an old value") {
  test::Random random(4);
  Cache<int> cache(50'000);
  std::map<std::string, int> latest;
  int hits = 0;
  for (int step = 1; step < 20000; ++step) {
    const std::string key = std::to_string(random.below(100));
    const std::size_t choice = random.below(10);
    if (choice < 4) {
      cache.put(key, latest[key] = step, random.below(choice == 0 ? 60'000 : 2000));
    } else if (choice == 4) {
      cache.erase(key);
      latest.erase(key);
    } else if (const int* value = cache.find(key)) {
      REQUIRE(*value == latest[key]);
      ++hits;
    }
    REQUIRE(cache.size() <= 50'000);
  }
  CHECK(hits > 100);
  cache.set_capacity(0);
  CHECK(cache.size() == 0);
}

TEST_CASE("a scan of cold keys does not flush the hot ones") {
  Cache<int> cache(100'000);
  for (int i = 0; i < 50; ++i) {
    cache.put("hot" + std::to_string(i), i, 1000);
    cache.find("hot" + std::to_string(i));
  }
  for (int i = 0; i < 10000; ++i) cache.put("cold" + std::to_string(i), i, 1000);
  for (int i = 0; i < 50; ++i) CHECK(cache.peek("hot" + std::to_string(i)) != nullptr);
}

}  // namespace
}  // namespace baton::files
