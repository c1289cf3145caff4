#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "core/content.hpp"

namespace baton::files {

/// Counts bodies for as long as they are in memory, whether the cache or a slow reply holds them.
class LiveBytes {
 public:
  /// A body is counted once, however often it is added.
  void add(const Content& content) {
    if (content.receipt) return;
    const std::size_t size = content.bytes.size();
    *total_ += size;
    content.receipt =
        std::shared_ptr<void>(this, [total = total_, size](void*) { *total -= size; });
  }

  std::size_t total() const { return *total_; }

 private:
  // The last reference to a body may go on any thread, and after this object.
  std::shared_ptr<std::atomic<std::size_t>> total_ = std::make_shared<std::atomic<std::size_t>>();
};

}  // namespace baton::files
