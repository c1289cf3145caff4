#include "core/wait.hpp"

#include "core/invariant.hpp"

namespace baton {

Wait::State& Wait::state() {
  if (!state_) state_ = std::make_unique<State>();
  state_->waker = waker_;
  state_->turn = turn_;
  state_->client = client_;
  return *state_;
}

void Wait::State::leave() {
  WaitList* left = std::exchange(list, nullptr);
  if (left == nullptr) return;
  left->waiters_.erase(place);
  // A copy, because the call may destroy the list.
  if (const auto on_leave = left->on_leave) on_leave(*this);
}

bool Wait::wait_at_most(Duration limit, TimerQueue& timers) {
  invariant(waiting(), "only a wait that has begun can be limited");
  State& state = *state_;
  if (!state.deadline) {
    state.deadline.emplace(timers, [&state] {
      state.leave();
      state.waker->wake();
    });
    state.deadline->start(limit);
  }
  if (!state.deadline->running()) state.leave();
  return waiting();
}

bool WaitList::add(Wait& wait) {
  Wait::State& state = wait.state();
  if (state.list == this) return false;
  state.leave();
  state.list = this;
  state.place = waiters_.insert(waiters_.end(), &state);
  return true;
}

void WaitList::wake_all() {
  for (Wait::State* state : std::exchange(waiters_, {})) {
    state->list = nullptr;
    state->waker->wake();
  }
}

}  // namespace baton
