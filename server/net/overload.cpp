#include "server/net/overload.hpp"

#include <algorithm>

namespace baton::net {
namespace {

// A search that found nobody would only find the same again.
constexpr Duration search_pause = 50ms;
constexpr std::size_t descriptors_to_free = 16;

ipc::CloseReason reason_for(Resource resource) {
  using ipc::CloseReason;
  if (resource == Resource::connections) return CloseReason::connection_limit;
  return resource == Resource::memory ? CloseReason::memory_limit : CloseReason::descriptor_limit;
}

}  // namespace

std::size_t Overload::connection_count() const {
  std::size_t count = 0;
  for (const ConnectionSet* set : sets_) count += set->size();
  return count;
}

void Overload::evict(Shortage shortage) {
  TimePoint& next_search = next_search_.at(static_cast<std::size_t>(shortage.resource));
  if (loop_.now() < next_search) return;
  std::vector<Candidate> candidates;
  std::vector<std::size_t> starts;
  for (const ConnectionSet* set : sets_) {
    starts.push_back(candidates.size());
    set->add_candidates(candidates);
  }
  std::vector<std::size_t> victims = choose_victims(shortage, candidates);
  if (victims.empty()) next_search = loop_.now() + search_pause;
  std::ranges::sort(victims);
  for (std::size_t set = sets_.size(); set-- > 0;) {
    std::vector<std::size_t> places;
    for (; !victims.empty() && victims.back() >= starts[set]; victims.pop_back())
      places.push_back(victims.back() - starts[set]);
    sets_[set]->evict(places, reason_for(shortage.resource));
  }
}

bool Overload::make_room() {
  if (!is_full()) return true;
  const std::size_t excess = connection_count() - max_connections_;
  evict({Resource::connections, excess + 1 + max_connections_ / 256});
  if (!is_full()) return true;
  limit_reports_.write(log::Level::warn, loop_.now(),
                       fmt::format("the limit of {} connections is reached, so new ones wait; "
                                   "see limits.connections and the descriptor limit",
                                   max_connections_));
  return false;
}

void Overload::free_descriptors() {
  evict({Resource::descriptors, descriptors_to_free});
}

void Overload::keep_to_memory_budget() {
  const std::size_t used = memory_.used();
  const std::size_t limit = memory_.limit();
  if (used > limit) evict({Resource::memory, used - limit + limit / 16});
}

}  // namespace baton::net
