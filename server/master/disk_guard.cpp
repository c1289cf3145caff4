#include "server/master/disk_guard.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <span>
#include <system_error>
#include <thread>
#include <utility>

namespace baton::master {

namespace {

// One dead mount may hold thousands of paths, and each must not cost the whole patience.
constexpr Duration patience_once_stuck = 2ms;

}  // namespace

/// What one thread is to do.
struct DiskGuard::Batch {
  void work() {
    for (const std::size_t place : places) {
      (*step)(place);
      const std::lock_guard lock(mutex);
      if (++done < wanted) continue;
      all_done.notify_one();
      return;
    }
  }

  /// Waits for as long as the thread makes progress. After that it only finishes the path that it
  /// is at. Returns how many it has taken on.
  std::size_t wait_while_progressing(Duration patience) {
    std::unique_lock lock(mutex);
    for (std::size_t seen = SIZE_MAX; std::exchange(seen, done) != done;) {
      if (all_done.wait_for(lock, patience, [this] { return done == wanted; })) break;
    }
    return wanted = std::min(wanted, done + 1);
  }

  /// Returns how many are done.
  std::size_t wait_until(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex);
    all_done.wait_until(lock, deadline, [this] { return done == wanted; });
    return done;
  }

  std::vector<std::size_t> places;
  std::shared_ptr<const Step> step;

  std::mutex mutex;  // Guards what follows.
  std::condition_variable all_done;
  std::size_t done = 0;
  std::size_t wanted = 0;
};

std::vector<std::size_t> DiskGuard::run(const std::vector<std::string>& paths, Duration patience,
                                        Step step) {
  forget_finished_threads();
  const auto shared_step = std::make_shared<const Step>(std::move(step));
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < paths.size(); ++place) {
    if (!stuck_.contains(paths[place])) places.push_back(place);
  }
  std::vector<std::pair<std::shared_ptr<Batch>, std::thread>> started;
  std::chrono::steady_clock::time_point deadline;
  for (std::span<const std::size_t> rest = places; !rest.empty();) {
    const bool is_first = started.empty();
    auto& [batch, thread] = started.emplace_back(std::make_shared<Batch>(), std::thread());
    batch->step = shared_step;
    batch->places.assign(rest.begin(), rest.end());
    batch->wanted = rest.size();
    try {
      thread = std::thread([batch = batch] { batch->work(); });
    } catch (const std::system_error&) {
      batch->work();  // A limit on threads must not keep a password from being revoked.
    }
    rest = rest.subspan(batch->wait_while_progressing(is_first ? patience : patience_once_stuck));
    if (!is_first) deadline = std::chrono::steady_clock::now() + patience;
  }
  std::vector<std::size_t> finished;
  for (auto& [batch, thread] : started) {
    const std::size_t done = batch->wait_until(deadline);
    finished.insert(finished.end(), batch->places.begin(),
                    batch->places.begin() + static_cast<std::ptrdiff_t>(done));
    if (done < batch->wanted) {
      thread.detach();
      stuck_[paths[batch->places[done]]] = batch;
    } else if (thread.joinable()) {
      thread.join();
    }
  }
  return finished;
}

void DiskGuard::forget_finished_threads() {
  std::erase_if(stuck_, [](const auto& entry) { return entry.second.expired(); });
}

std::optional<std::string> DiskGuard::stuck_path() {
  forget_finished_threads();
  return stuck_.empty() ? std::nullopt : std::optional(stuck_.begin()->first);
}

}  // namespace baton::master
