#include "server/master/disk_guard.hpp"

#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace baton::master {

/// What one thread is to do.
struct DiskGuard::Batch {
  void work() {
    for (const std::size_t place : places) {
      (*step)(place);
      const std::lock_guard lock(mutex);
      if (is_abandoned) return;
      if (++done == places.size()) all_done.notify_one();
    }
  }

  /// Returns how many are done. If that is not all, the thread will do no more.
  std::size_t wait(Duration patience) {
    std::unique_lock lock(mutex);
    for (std::size_t seen = SIZE_MAX; std::exchange(seen, done) != done;) {
      if (all_done.wait_for(lock, patience, [this] { return done == places.size(); })) break;
    }
    is_abandoned = true;
    return done;
  }

  std::vector<std::size_t> places;
  std::shared_ptr<const Step> step;

  std::mutex mutex;  // Guards what follows.
  std::condition_variable all_done;
  std::size_t done = 0;
  bool is_abandoned = false;
};

std::vector<std::size_t> DiskGuard::run(const std::vector<std::string>& paths, Duration patience,
                                        Step step) {
  forget_those_that_returned();
  const auto shared_step = std::make_shared<const Step>(std::move(step));
  std::vector<std::size_t> finished;
  for (std::size_t next = 0; next < paths.size();) {
    const auto batch = std::make_shared<Batch>();
    batch->step = shared_step;
    for (; next < paths.size(); ++next) {
      if (!stuck_.contains(paths[next])) batch->places.push_back(next);
    }
    if (batch->places.empty()) break;
    std::thread thread;
    try {
      thread = std::thread([batch] { batch->work(); });
    } catch (const std::system_error&) {
      batch->work();  // A limit on threads must not keep a password from being revoked.
    }
    const std::size_t done = batch->wait(patience);
    finished.insert(finished.end(), batch->places.begin(),
                    batch->places.begin() + static_cast<std::ptrdiff_t>(done));
    if (done < batch->places.size()) {
      thread.detach();
      stuck_[paths[batch->places[done]]] = batch;
      next = batch->places[done] + 1;
    } else if (thread.joinable()) {
      thread.join();
    }
  }
  return finished;
}

void DiskGuard::forget_those_that_returned() {
  std::erase_if(stuck_, [](const auto& entry) { return entry.second.expired(); });
}

std::optional<std::string> DiskGuard::stuck_path() {
  forget_those_that_returned();
  return stuck_.empty() ? std::nullopt : std::optional(stuck_.begin()->first);
}

}  // namespace baton::master
