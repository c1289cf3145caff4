#pragma once

#include <memory>

#include "core/memory_budget.hpp"
#include "server/files/disks.hpp"
#include "server/files/watch_tree.hpp"
#include "server/http/body_source.hpp"
#include "server/http/content.hpp"

namespace baton::files {

/// Makes the sources from which replies read large files.
class BodyReader {
 public:
  BodyReader(EventLoop& loop, Disks& disks, WatchTree& watches, MemoryBudget memory)
      : loop_(loop), disks_(disks), watches_(watches), memory_(std::move(memory)) {}

  /// `piece` must be in a file. This and `waker` must outlive the result.
  std::unique_ptr<http::BodySource> open(const Piece& piece, Waker& waker, const IpAddress& client);

 private:
  EventLoop& loop_;
  Disks& disks_;
  WatchTree& watches_;
  MemoryBudget memory_;
};

}  // namespace baton::files
