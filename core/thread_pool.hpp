#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/event_loop.hpp"

namespace baton {

/// Runs work that blocks away from the loop. Call it from the loop's thread only.
class ThreadPool : Pinned {
 public:
  struct Size {
    std::size_t threads;         // Each starts when it is first needed.
    std::size_t jobs;            // Queued, running or waiting for completion.
    bool is_background = false;  // Its threads yield the CPU to the loop.
  };

  ThreadPool(EventLoop& loop, Size size);
  /// Waits for running work, and drops queued work and all completions.
  ~ThreadPool();

  /// Runs `work`, which must not throw, on a pool thread and then `done` on the loop.
  /// Returns false and does nothing if the pool is full.
  [[nodiscard]] bool try_submit(EventLoop::Callback work, EventLoop::Callback done);
  bool full() const { return outstanding_ >= size_.jobs; }

 private:
  struct Job {
    EventLoop::Callback work;
    EventLoop::Callback done;
  };

  void add_thread();
  void work();
  void run_next(std::unique_lock<std::mutex>& lock);
  void complete();

  EventLoop& loop_;
  Size size_;
  UniqueFd completions_;
  std::optional<Watch> watch_;  // Only while jobs are out, so an idle pool lets run() return.
  std::size_t outstanding_ = 0;
  std::vector<std::thread> threads_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable wake_;
  std::deque<Job> queued_;
  std::vector<Job> finished_;
  bool closing_ = false;
};

}  // namespace baton
