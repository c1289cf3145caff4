#pragma once

#include <atomic>
#include <cstdint>

namespace baton::worker {

/// A worker's figures, in memory that it shares with the master. Only the worker writes them.
struct Stats {
  std::atomic<std::uint64_t> connections;
};

}  // namespace baton::worker
