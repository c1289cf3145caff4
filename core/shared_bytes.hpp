#pragma once

#include <memory>
#include <string>

#include "core/memory_budget.hpp"

namespace baton {

/// Bytes that many readers can share without a copy.
struct SharedBytes {
  std::string bytes;
  /// What they cost while they live, unless a cache with a limit of its own pays for them.
  mutable MemoryBudget::Charge charge;
};

/// One holder's part of the charge. Letting go frees nothing while others hold the same bytes.
template <class Bytes>
std::size_t share_of_charge(const std::shared_ptr<Bytes>& held) {
  return held ? held->charge.size() / static_cast<std::size_t>(held.use_count()) : 0;
}

}  // namespace baton
