#include "server/ipc/memory_plan.hpp"

#include <algorithm>

namespace baton::ipc {
namespace {

constexpr std::size_t mib = 1024 * 1024;
constexpr std::size_t for_master_and_libraries = 16 * mib;
// What a route takes at the peak of a reload, as measured. A site's own settings count as one.
constexpr std::size_t for_route_in_master = 8 * 1024;
constexpr std::size_t for_route_in_worker = 4 * 1024 + 512;
constexpr std::size_t least_for_worker = 24 * mib;

std::size_t less(std::size_t total, std::size_t part) {
  return total - std::min(total, part);
}

}  // namespace

/// The cache takes only half of what is left. The other half is for the heap's waste, for sockets
/// and watches, which the kernel charges to the same cgroup, and for the old workers in an upgrade.
MemoryPlan MemoryPlan::of(const config::Config& config, std::size_t memory, std::size_t workers) {
  std::size_t routes = 0;
  for (const config::Site& site : config.sites) routes += site.routes.size();
  const std::size_t for_workers =
      less(memory, for_master_and_libraries + routes * for_route_in_master);
  const std::size_t share =
      std::max(less(for_workers / workers, routes * for_route_in_worker), 4 * mib);
  const config::Limits& limits = config.limits;
  MemoryPlan plan;
  plan.buffers = limits.buffer_memory.value_or(
      std::clamp(memory / workers / 8, std::min(share / 3, 16 * mib), 256 * mib));
  plan.logs = std::min(share / 16, 16 * mib);
  plan.cache = limits.cache_size.value_or(
      std::clamp(less(share, plan.buffers + plan.logs) / 2, mib, 64 * mib));
  return plan;
}

std::size_t workers_that_fit(std::size_t cpus, std::size_t memory) {
  const std::size_t fitting = less(memory, for_master_and_libraries) / least_for_worker;
  return std::clamp<std::size_t>(std::min(cpus, fitting), 1, config::max_workers);
}

}  // namespace baton::ipc
