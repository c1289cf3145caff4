#pragma once

#include "core/shared_jobs.hpp"
#include "server/files/watch_tree.hpp"

namespace baton::files {

/// Parks requests, with no thread, until the kernel reports a change or a moment has passed.
class Pause : Pinned {
 public:
  static constexpr Duration step = 20ms;
  /// For one writer, and for all the pauses of one request.
  static constexpr Duration limit = 500ms;

  Pause(EventLoop& loop, WatchTree& watches);

  bool is_allowed(const Wait& wait) const;
  void park(Wait& wait);

 private:
  EventLoop& loop_;
  SharedJobs jobs_;
};

}  // namespace baton::files
