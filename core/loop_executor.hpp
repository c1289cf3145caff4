#pragma once

#include "core/thread_pool.hpp"

namespace baton {

/// Runs work on the loop itself, one piece after another, for a limited time in each turn. It is
/// for work that never waits, and is so brief that handing it to a thread would add much to its
/// cost.
class LoopExecutor final : public Executor {
 public:
  LoopExecutor(EventLoop& loop, Duration time_per_turn)
      : loop_(loop), time_per_turn_(time_per_turn), next_turn_(loop.timers(), [this] { run(); }) {}

  void submit(EventLoop::Callback work, EventLoop::Callback done) override {
    work_ = std::move(work);
    done_ = std::move(done);
    next_turn_.start(0s);
  }
  bool full() const override { return static_cast<bool>(work_); }

 private:
  void run() {
    const TimePoint deadline = loop_.read_clock() + time_per_turn_;
    while (work_) {
      std::exchange(work_, nullptr)();
      std::exchange(done_, nullptr)();  // This may submit the next piece.
      if (loop_.read_clock() >= deadline) return;
    }
  }

  EventLoop& loop_;
  Duration time_per_turn_;
  Timer next_turn_;
  EventLoop::Callback work_;
  EventLoop::Callback done_;
};

}  // namespace baton
