#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/clock.hpp"
#include "core/memory_budget.hpp"
#include "core/pinned.hpp"
#include "server/files/snapshot.hpp"

namespace baton::files {

/// Turns quick forms into the best ones, on one thread at the lowest priority. That thread may
/// starve, so nothing ever waits for it, not even the destructor. It starts from the quick form
/// rather than the file, so it needs no disk, and cannot meet another version.
///
/// Workers do not share the results: they can write no file, and with shared memory one of them
/// could choose what the others send.
///
/// The work is rationed by the size of the originals, since it takes over a second for each MiB.
class Refiner : Pinned {
 public:
  struct Task {
    std::string key;
    std::weak_ptr<const http::File> quick;  // If the cache drops it meanwhile, the task lapses.
    std::size_t original_size = 0;
    http::Coding coding{};
    FilePointer best;  // The result. Null if there was no memory or no gain.
  };

  explicit Refiner(MemoryBudget memory);

  /// Returns false if the ration is used up for now.
  bool add(Task task, TimePoint now);
  /// Calls `use` with each task that has finished.
  void collect(const std::function<void(const Task&)>& use);

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  TimePoint ration_whole_at_;
};

}  // namespace baton::files
