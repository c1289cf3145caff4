#pragma once

#include <memory>

#include "core/memory_budget.hpp"
#include "server/files/disks.hpp"
#include "server/http/body_source.hpp"
#include "server/http/content.hpp"

namespace baton::files {

/// Makes the sources from which replies read large files.
class BodyReader {
 public:
  BodyReader(EventLoop& loop, Disks& disks, MemoryBudget memory)
      : loop_(loop), disks_(disks), memory_(std::move(memory)) {}

  /// `content` must be in a file. This and `waker` must outlive the result.
  std::unique_ptr<http::BodySource> open(std::shared_ptr<const Content> content, Waker& waker);

 private:
  EventLoop& loop_;
  Disks& disks_;
  MemoryBudget memory_;
};

}  // namespace baton::files
