#include "server/net/eviction.hpp"

#include <algorithm>
#include <tuple>

namespace baton::net {
namespace {

using Activity = Candidate::Activity;

/// 0 for one that has to be kept.
std::size_t would_free(Resource resource, const Candidate& candidate) {
  if (candidate.activity == Activity::waiting) return 0;
  if (resource == Resource::memory) {
    return candidate.memory >= min_memory_to_evict ? candidate.memory : 0;
  }
  const bool is_idle = candidate.activity == Activity::idle;
  if (candidate.without_progress < (is_idle ? min_idle_to_evict : min_stall_to_evict)) return 0;
  return resource == Resource::descriptors ? candidate.files + (candidate.has_own_socket ? 1 : 0)
                                           : 1;
}

/// The lowest goes first. Within a class, that is whoever has made no progress for longest.
int class_of(Resource resource, const Candidate& candidate) {
  if (resource == Resource::memory) return 1;
  // Connections have their own limit, so it is files that have used up the descriptors.
  if (resource == Resource::descriptors && candidate.files > 0) return 0;
  return candidate.activity == Activity::idle ? 1 : 2;
}

}  // namespace

std::vector<std::size_t> choose_victims(Shortage shortage, std::span<const Candidate> candidates) {
  std::vector<std::tuple<int, Duration, std::size_t>> heap;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (would_free(shortage.resource, candidates[i]) == 0) continue;
    heap.emplace_back(class_of(shortage.resource, candidates[i]), -candidates[i].without_progress,
                      i);
  }
  std::make_heap(heap.begin(), heap.end(), std::greater());
  std::vector<std::size_t> victims;
  for (std::size_t freed = 0; freed < shortage.amount && !heap.empty(); heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end(), std::greater());
    victims.push_back(std::get<2>(heap.back()));
    freed += would_free(shortage.resource, candidates[victims.back()]);
  }
  return victims;
}

}  // namespace baton::net
