#pragma once

#include <memory>
#include <optional>

#include "core/event_loop.hpp"

namespace baton {

/// Runs work for the loop, mostly on a thread. Tests replace it, to choose when each piece runs.
class Executor : Pinned {
 public:
  virtual ~Executor() = default;

  /// Runs `work`, which must not throw, and then `done` on the loop. It must not be full().
  virtual void submit(EventLoop::Callback work, EventLoop::Callback done) = 0;
  virtual bool full() const = 0;
};

/// Gives each piece of work a thread at once, so the caller decides what goes next. Threads start
/// when they are needed, and exit when they are idle. Call it from the loop's thread only.
class ThreadPool final : public Executor {
 public:
  struct Size {
    std::size_t threads;
    bool is_background = false;  // Its threads yield the CPU to the loop.
  };

  ThreadPool(EventLoop& loop, Size size);
  /// Waits for running work, and drops all completions.
  ~ThreadPool() override;

  void submit(EventLoop::Callback work, EventLoop::Callback done) override;
  bool full() const override { return outstanding_ >= max_threads_; }

 private:
  struct Shared;

  void complete();

  EventLoop& loop_;
  std::size_t max_threads_;
  std::shared_ptr<Shared> shared_;
  std::optional<Watch> watch_;  // Only while work is out, so an idle pool lets run() return.
  std::size_t outstanding_ = 0;
};

/// Keeps this process's threads from using up a limit on address space. By default each reserves
/// 8 MiB for its stack, and 64 MiB for a malloc arena. Call it before any thread starts.
void limit_thread_memory();

}  // namespace baton
