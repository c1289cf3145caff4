#pragma once

#include <memory>
#include <unordered_set>

#include "core/content.hpp"
#include "core/event_loop.hpp"
#include "core/thread_pool.hpp"

namespace baton::files {

/// Closing a file on a remote file system may wait. So this keeps the last reference to each, and
/// lets go of it on a thread once nobody else has one.
class RemoteFiles : Pinned {
 public:
  explicit RemoteFiles(EventLoop& loop);

  void add(const std::shared_ptr<const Content>& content);

 private:
  void close_unused();

  std::unordered_set<std::shared_ptr<const Content>> open_;
  ThreadPool closer_;
  Timer sweep_;
};

}  // namespace baton::files
