#include "server/master/disk_guard.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace baton::master {

namespace {

// One dead mount may hold thousands of paths, and each must not cost the whole patience.
constexpr Duration patience_once_stuck = 2ms;

}  // namespace

/// The paths of one call, which its threads take in turn.
struct DiskGuard::Queue {
  void work() {
    std::unique_lock lock(mutex);
    while (!waiting.empty()) {
      const auto path = std::make_shared<const std::string>(std::move(waiting.front()));
      waiting.pop_front();
      busy[std::this_thread::get_id()] = path;
      lock.unlock();
      step(*path);
      lock.lock();
      busy.erase(std::this_thread::get_id());
      done.push_back(*path);
    }
    thread_ended.notify_one();
  }

  /// Returns when all is done, or no path has been finished for as long as `patience`.
  void wait_while_progressing(std::unique_lock<std::mutex>& lock, Duration patience) {
    const auto is_all_done = [this] { return waiting.empty() && busy.empty(); };
    for (std::size_t seen = SIZE_MAX; std::exchange(seen, done.size()) != done.size();) {
      if (thread_ended.wait_for(lock, patience, is_all_done)) return;
    }
  }

  Step step;
  std::mutex mutex;  // Guards what follows.
  std::condition_variable thread_ended;
  std::deque<std::string> waiting;
  std::map<std::thread::id, std::weak_ptr<const std::string>> busy;
  std::vector<std::string> done;
};

std::vector<std::string> DiskGuard::run(const std::set<std::string>& paths, Duration patience,
                                        Step step) {
  forget_finished_threads();
  const auto queue = std::make_shared<Queue>();
  queue->step = std::move(step);
  for (const std::string& path : paths) {
    if (!stuck_.contains(path)) queue->waiting.push_back(path);
  }
  std::vector<std::thread> threads;
  std::unique_lock lock(queue->mutex);
  while (!queue->waiting.empty()) {
    try {
      threads.emplace_back([queue] { queue->work(); });
    } catch (const std::system_error&) {
      lock.unlock();
      queue->work();  // A limit on threads must not keep a password from being revoked.
      lock.lock();
    }
    queue->wait_while_progressing(lock, threads.size() == 1 ? patience : patience_once_stuck);
  }
  if (threads.size() > 1) queue->wait_while_progressing(lock, patience);
  for (std::thread& thread : threads) {
    const auto busy = queue->busy.find(thread.get_id());
    if (busy == queue->busy.end()) continue;
    stuck_[*busy->second.lock()] = busy->second;
    thread.detach();
  }
  std::vector<std::string> done = queue->done;
  lock.unlock();
  for (std::thread& thread : threads) {
    if (thread.joinable()) thread.join();
  }
  return done;
}

void DiskGuard::forget_finished_threads() {
  std::erase_if(stuck_, [](const auto& entry) { return entry.second.expired(); });
}

std::optional<std::string> DiskGuard::stuck_path() {
  forget_finished_threads();
  return stuck_.empty() ? std::nullopt : std::optional(stuck_.begin()->first);
}

}  // namespace baton::master
