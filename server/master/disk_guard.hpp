#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/clock.hpp"

namespace baton::master {

/// Lets the master look at paths without hanging on a dead mount. The work runs on a thread while
/// the master waits, and a thread that makes no progress is left behind. So whenever the master
/// forks, any thread that it has is asleep in the kernel and holds no lock.
class DiskGuard {
 public:
  /// For a start or a reload, where somebody waits for the result.
  static constexpr Duration long_patience = 2s;
  /// For a routine look, which will be repeated.
  static constexpr Duration short_patience = 200ms;

  /// Calls `work(i)` for each of `paths`. It must not throw, and must own all that it uses.
  /// A result is missing if it took longer than `patience`, or an earlier call is still stuck
  /// there.
  template <class Work>
  auto for_each(const std::vector<std::string>& paths, Duration patience, Work work) {
    using Result = decltype(work(0));
    const auto made = std::make_shared<std::vector<Result>>(paths.size());
    std::vector<std::optional<Result>> results(paths.size());
    Step step = [made, work = std::move(work)](std::size_t i) { (*made)[i] = work(i); };
    for (const std::size_t done : run(paths, patience, std::move(step))) {
      results[done] = std::move((*made)[done]);
    }
    return results;
  }

  /// A path on which a thread is still stuck, if any.
  std::optional<std::string> stuck_path();

 private:
  using Step = std::function<void(std::size_t)>;
  struct Batch;

  /// Returns the places of the paths that are done.
  std::vector<std::size_t> run(const std::vector<std::string>& paths, Duration patience, Step step);
  void forget_finished_threads();

  std::map<std::string, std::weak_ptr<Batch>> stuck_;
};

}  // namespace baton::master
