#include "server/net/overload.hpp"

namespace baton::net {
namespace {

// A search that found nobody would only find the same again.
constexpr Duration search_pause = 50ms;
constexpr std::size_t descriptors_to_free = 16;

}  // namespace

void Overload::evict(Shortage shortage) {
  TimePoint& next_search = next_search_.at(static_cast<std::size_t>(shortage.resource));
  if (loop_.now() < next_search) return;
  if (!connections_.evict(shortage)) next_search = loop_.now() + search_pause;
}

bool Overload::make_room() {
  if (!is_full()) return true;
  const std::size_t excess = connections_.size() - max_connections_;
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
