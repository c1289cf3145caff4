#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/clock.hpp"

namespace baton::master {

/// Lets the master look at paths without hanging on a dead mount. The work runs on a thread while
/// the master waits, and a thread that makes no progress is left behind. So whenever the master
/// forks, any such thread is asleep in the kernel and holds no lock.
class DiskGuard {
 public:
  /// For a start or a reload, where somebody waits for the result.
  static constexpr Duration long_patience = 2s;
  /// For a routine look, which will be repeated.
  static constexpr Duration short_patience = 200ms;

  /// Returns `work(path)` for each of `paths`. It must not throw, and must own all that it uses.
  /// A path is left out if it took longer than `patience`, or an earlier call is still stuck there.
  template <class Work>
  auto for_each(const std::set<std::string>& paths, Duration patience, Work work) {
    using Results = std::map<std::string, decltype(work(std::string()))>;
    const auto made = std::make_shared<Results>();
    for (const std::string& path : paths) made->try_emplace(path);
    Step step = [made, work = std::move(work)](const std::string& path) {
      made->at(path) = work(path);
    };
    Results results;
    for (const std::string& done : run(paths, patience, std::move(step))) {
      results.emplace(done, std::move(made->at(done)));
    }
    return results;
  }

  /// A path on which a thread is still stuck, if any.
  std::optional<std::string> stuck_path();

 private:
  using Step = std::function<void(const std::string&)>;
  struct Queue;

  /// Returns the paths that are done.
  std::vector<std::string> run(const std::set<std::string>& paths, Duration patience, Step step);
  void forget_finished_threads();

  /// Each pointer expires when the thread is done with that path.
  std::map<std::string, std::weak_ptr<const void>> stuck_;
};

/// For a poll that looks at only some of `by_path` each time: the next `count` paths after `last`,
/// which is moved on.
template <class Map>
std::set<std::string> next_in_rotation(const Map& by_path, std::string& last, std::size_t count) {
  std::set<std::string> paths;
  for (auto next = by_path.upper_bound(last); paths.size() < std::min(count, by_path.size());
       ++next) {
    if (next == by_path.end()) next = by_path.begin();
    paths.insert(last = next->first);
  }
  return paths;
}

}  // namespace baton::master
