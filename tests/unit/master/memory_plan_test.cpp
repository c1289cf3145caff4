#include "server/ipc/memory_plan.hpp"

#include "config/load.hpp"
#include "tests/unit/support.hpp"

namespace baton::ipc {
namespace {

constexpr std::size_t mib = 1024 * 1024;

TEST_CASE("the default budgets leave a quarter of any limit from 64 MiB up, on any machine") {
  const config::Config config = config::parse({.text = "[[site]]\nroot = '/r'"});
  for (std::size_t memory = 64 * mib; memory < 100'000 * mib; memory += memory / 7) {
    for (const std::size_t cpus : {1U, 2U, 8U, 192U}) {
      const std::size_t workers = workers_that_fit(cpus, memory);
      const MemoryPlan plan = MemoryPlan::of(config, memory, workers);
      REQUIRE(workers * (plan.cache + plan.buffers + plan.logs) <= memory - memory / 4);
      REQUIRE(plan.cache >= 4 * mib);
      if (memory / cpus >= 256 * mib) REQUIRE((workers == cpus && plan.cache == 64 * mib));
    }
  }
}

TEST_CASE("a budget that the config sets is kept, and the cache makes room for it") {
  const auto plan_for = [](const std::string& limits) {
    const std::string text = "limits = { " + limits + " }\n[[site]]\nroot = '/r'";
    return MemoryPlan::of(config::parse({.text = text}), 128 * mib, 1);
  };
  CHECK(plan_for("cache_size = '1GiB'").cache == 1024 * mib);
  CHECK(plan_for("cache_size = '0B'").cache == 0);
  CHECK(plan_for("buffer_memory = '80MiB'").buffers == 80 * mib);
  CHECK(plan_for("buffer_memory = '80MiB'").cache < plan_for("").cache / 2);
}

}  // namespace
}  // namespace baton::ipc
