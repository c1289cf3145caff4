#pragma once

#include <memory>

#include "core/memory_budget.hpp"
#include "server/files/disks.hpp"
#include "server/files/file_system.hpp"
#include "server/files/watch_tree.hpp"
#include "server/http/body_source.hpp"
#include "server/http/content.hpp"

namespace baton::files {

/// Makes the sources from which replies read large files.
struct BodyReader {
  /// `piece` must be in a file. This and `waker` must outlive the result.
  std::unique_ptr<http::BodySource> open(const Piece& piece, Waker& waker,
                                         const IpAddress& client) const;

  EventLoop& loop;
  FileSystem& file_system;
  Disks& disks;
  WatchTree& watches;
  MemoryBudget memory;
};

}  // namespace baton::files
