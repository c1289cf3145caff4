#pragma once

#include <cstddef>

#include "config/config.hpp"

namespace baton::ipc {

/// The bytes that each worker may use, with every "auto" worked out.
struct MemoryPlan {
  /// `memory` is all that baton's processes have between them.
  static MemoryPlan of(const config::Config& config, std::size_t memory, std::size_t workers);

  std::size_t cache = 0;
  std::size_t buffers = 0;
  std::size_t logs = 0;  // For lines that wait for the access logs.
};

/// How many workers there are with `workers = "auto"`.
std::size_t workers_that_fit(std::size_t cpus, std::size_t memory);

}  // namespace baton::ipc
