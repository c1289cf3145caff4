#include "server/master/supervisor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace baton::master {
namespace {

using Kind = Supervisor::Action::Kind;
using State = Supervisor::State;
using Step = Supervisor::Step;

constexpr TimePoint never = TimePoint::max();
constexpr Duration start_timeout = 30s;
constexpr Duration answer_timeout = 10s;  // To retire or to switch.
// A worker ends its own drain at drain_timeout. One that fails to is killed this much later.
constexpr Duration exit_timeout = 10s;

// A slot whose workers keep dying younger than this is in a crash loop.
constexpr Duration healthy_age = 5s;
constexpr int deaths_before_backoff = 3;
constexpr Duration first_backoff = 100ms;
constexpr Duration max_backoff = 5s;

void set_step(Supervisor::Worker& worker, Step step, TimePoint deadline = never) {
  worker.step = step;
  worker.step_deadline = deadline;
}

}  // namespace

void Supervisor::restore(std::uint64_t generation, Plan plan, std::map<WorkerId, Worker> workers,
                         TimePoint now) {
  generation_ = generation;
  plan_ = plan;
  workers_ = std::move(workers);
  last_id_ = workers_.empty() ? 0 : workers_.rbegin()->first;
  slots_.assign(plan.worker_count, {.respawn_at = now});
  for (const auto& [id, worker] : workers_) {
    if (worker.owns_slot) slots_.at(worker.slot).respawn_at = never;
  }
}

void Supervisor::request_reload() {
  reload_wanted_ = true;
  advance();
}

void Supervisor::request_upgrade() {
  upgrade_wanted_ = true;
  advance();
}

void Supervisor::request_stop(TimePoint now) {
  if (std::exchange(stopping_, true)) return;
  if (phase_ != Phase::idle) abandon_change(stopping_cause);
  slots_.clear();
  emit(Kind::close_listeners);
  for (auto& [id, worker] : workers_) {
    worker.owns_slot = false;
    if (worker.state == State::starting) kill(id, worker);
    if (worker.state == State::killed) continue;
    if (worker.state != State::draining)
      worker.deadline = now + worker.drain_timeout + exit_timeout;
    worker.state = State::draining;
    emit(Kind::stop, id);
  }
  advance();
}

void Supervisor::request_stop_now(TimePoint now) {
  request_stop(now);
  for (auto& [id, worker] : workers_) kill(id, worker);
}

void Supervisor::prepared(Plan plan, TimePoint now) {
  ++change_number_;
  pending_plan_ = plan;
  phase_ = plan.needs_new_workers ? Phase::starting : Phase::offering;
  if (plan.needs_new_workers) {
    for (std::size_t slot = 0; slot < plan.worker_count; ++slot) {
      spawn(generation_ + 1, slot, plan, now);
    }
    return;
  }
  for (auto& [id, worker] : workers_) {
    if (worker.owns_slot && worker.state != State::killed) offer(id, worker, now);
  }
  advance();
}

void Supervisor::committed(TimePoint now) {
  phase_ = Phase::finishing;
  ++generation_;
  plan_ = pending_plan_;
  if (plan_.needs_new_workers) slots_.assign(plan_.worker_count, {});
  for (auto& [id, worker] : workers_) {
    if (worker.state == State::ready) serve(id, worker);
    if (!plan_.needs_new_workers && worker.owns_slot) worker.generation = generation_;
    if (worker.step != Step::prepared) continue;
    worker.drain_timeout = plan_.drain_timeout;
    set_step(worker, Step::switching, now + answer_timeout);
    emit(Kind::switch_over, id);
  }
  for (auto& [id, worker] : workers_) {
    if (worker.generation == generation_ && worker.owns_slot) continue;
    worker.owns_slot = false;
    if (worker.state == State::starting) kill(id, worker);
    // A worker that is draining already is retired again, to learn which addresses remain.
    if (worker.state != State::killed) retire(id, worker, now);
  }
  advance();
}

void Supervisor::change_failed(const std::string& cause, TimePoint now) {
  if (phase_ == Phase::idle) return;
  abandon_change(cause);
  if (generation_ == 0) return request_stop(now);
  advance();
}

void Supervisor::abandon_change(const std::string& cause) {
  for (auto& [id, worker] : workers_) {
    if (is_pending(worker)) kill(id, worker);
    if (worker.step == Step::offered || worker.step == Step::prepared) emit(Kind::discard, id);
    set_step(worker, Step::none);
  }
  phase_ = Phase::idle;
  emit(Kind::fail, 0, cause);
}

void Supervisor::worker_ready(WorkerId id) {
  Worker& worker = workers_.at(id);
  if (worker.state != State::starting) return;
  if (!is_pending(worker)) return serve(id, worker);
  worker.state = State::ready;
  worker.deadline = never;
  advance();
}

void Supervisor::worker_prepared(WorkerId id, std::uint64_t change) {
  Worker& worker = workers_.at(id);
  if (worker.step != Step::offered || change != change_number_) return;
  set_step(worker, Step::prepared);
  advance();
}

void Supervisor::worker_refused(WorkerId id, std::uint64_t change, const std::string& cause,
                                TimePoint now) {
  if (workers_.at(id).step == Step::offered && change == change_number_) change_failed(cause, now);
}

void Supervisor::worker_switched(WorkerId id) {
  Worker& worker = workers_.at(id);
  if (worker.step != Step::switching) return;
  set_step(worker, Step::none);
  advance();
}

void Supervisor::worker_retired(WorkerId id, TimePoint now) {
  Worker& worker = workers_.at(id);
  if (worker.state != State::retiring) return;
  worker.state = State::draining;
  worker.deadline = now + worker.drain_timeout + exit_timeout;
  advance();
}

void Supervisor::worker_wants_to_leave(WorkerId id, TimePoint now) {
  Worker& worker = workers_.at(id);
  if (worker.state != State::serving) return;
  worker.owns_slot = false;
  retire(id, worker, now);
  spawn(generation_, worker.slot, plan_, now);
}

void Supervisor::worker_stuck(WorkerId id, TimePoint now) {
  Worker& worker = workers_.at(id);
  // A worker that is starting has a deadline of its own.
  if (worker.state == State::starting || worker.state == State::killed || is_pending(worker))
    return;
  emit(Kind::report, id,
       fmt::format("is stuck: its loop has not turned for {} s, so it is killed and replaced",
                   stuck_time.count()));
  kill(id, worker);
  if (std::exchange(worker.owns_slot, false)) spawn(generation_, worker.slot, plan_, now);
  advance();
}

void Supervisor::worker_exited(WorkerId id, const std::string& cause, TimePoint now) {
  const Worker worker = workers_.at(id);
  workers_.erase(id);
  if (is_pending(worker)) return change_failed(cause, now);
  // The new config may be what killed it, so it is not offered to the replacement.
  if (worker.step == Step::offered || worker.step == Step::prepared) abandon_change(cause);
  if (worker.owns_slot) replace(worker, now);
  advance();
}

void Supervisor::replace(const Worker& dead, TimePoint now) {
  Slot& slot = slots_.at(dead.slot);
  slot.quick_deaths = now - dead.started < healthy_age ? slot.quick_deaths + 1 : 0;
  if (slot.quick_deaths < deaths_before_backoff) return spawn(generation_, dead.slot, plan_, now);
  const int doublings = std::min(slot.quick_deaths - deaths_before_backoff, 10);
  const Duration delay = std::min(first_backoff * (1 << doublings), max_backoff);
  slot.respawn_at = now + delay;
  emit(Kind::report, 0,
       fmt::format("the worker in slot {} keeps dying ({} times in a row); next try in {} ms",
                   dead.slot, slot.quick_deaths, delay.count()));
}

void Supervisor::tick(TimePoint now) {
  for (auto& [id, worker] : workers_) {
    if (worker.step == Step::offered && worker.step_deadline <= now) {
      change_failed("a worker did not prepare the new config in time", now);
    }
    if (std::min(worker.deadline, worker.step_deadline) > now) continue;
    emit(Kind::report, id, "does not respond, and is killed");
    if (is_pending(worker)) {
      change_failed("a new worker did not become ready in time", now);
    } else {
      kill(id, worker);
    }
  }
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot].respawn_at > now) continue;
    slots_[slot].respawn_at = never;
    spawn(generation_, slot, plan_, now);
  }
  advance();
}

/// Takes the next step of the change under way, or starts the next change.
void Supervisor::advance() {
  if (stopping_) {
    if (workers_.empty()) emit(Kind::exit);
    return;
  }
  if ((phase_ == Phase::starting && count(State::ready) == pending_plan_.worker_count) ||
      (phase_ == Phase::offering && count(Step::offered) == 0)) {
    phase_ = Phase::committing;
    emit(Kind::commit);
  }
  if (phase_ == Phase::finishing && count(State::retiring) == 0 && count(Step::switching) == 0) {
    phase_ = Phase::idle;
    emit(Kind::succeed);
  }
  if (phase_ != Phase::idle) return;
  if (std::exchange(reload_wanted_, false)) {
    phase_ = Phase::preparing;
    emit(Kind::prepare);
  } else if (std::exchange(upgrade_wanted_, false)) {
    phase_ = Phase::upgrading;
    emit(Kind::upgrade);
  }
}

void Supervisor::spawn(std::uint64_t generation, std::size_t slot, const Plan& plan,
                       TimePoint now) {
  workers_[++last_id_] = {.generation = generation,
                          .slot = slot,
                          .started = now,
                          .deadline = now + start_timeout,
                          .drain_timeout = plan.drain_timeout};
  emit(Kind::spawn, last_id_);
  if (phase_ == Phase::offering) offer(last_id_, workers_.at(last_id_), now);
}

void Supervisor::offer(WorkerId id, Worker& worker, TimePoint now) {
  set_step(worker, Step::offered, now + start_timeout);
  emit(Kind::offer, id);
}

void Supervisor::serve(WorkerId id, Worker& worker) {
  worker.state = State::serving;
  worker.deadline = never;
  emit(Kind::serve, id);
}

void Supervisor::retire(WorkerId id, Worker& worker, TimePoint now) {
  set_step(worker, Step::none);
  if (worker.state == State::serving) {
    worker.state = State::retiring;
    worker.deadline = now + answer_timeout;
  }
  emit(Kind::retire, id);
}

void Supervisor::kill(WorkerId id, Worker& worker) {
  if (worker.state == State::killed) return;
  if (is_pending(worker)) worker.owns_slot = false;
  set_step(worker, Step::none);
  worker.state = State::killed;
  worker.deadline = never;
  emit(Kind::kill, id);
}

bool Supervisor::is_pending(const Worker& worker) const {
  return worker.owns_slot && worker.generation > generation_;
}

std::size_t Supervisor::count(State state) const {
  return static_cast<std::size_t>(std::count_if(
      workers_.begin(), workers_.end(), [&](auto& entry) { return entry.second.state == state; }));
}

std::size_t Supervisor::count(Step step) const {
  return static_cast<std::size_t>(std::count_if(
      workers_.begin(), workers_.end(), [&](auto& entry) { return entry.second.step == step; }));
}

void Supervisor::emit(Kind kind, WorkerId worker, std::string text) {
  actions_.push_back({kind, worker, std::move(text)});
}

std::optional<Supervisor::Action> Supervisor::next_action() {
  if (actions_.empty()) return std::nullopt;
  Action action = std::move(actions_.front());
  actions_.pop_front();
  return action;
}

TimePoint Supervisor::next_deadline() const {
  TimePoint nearest = never;
  for (const auto& [id, worker] : workers_) {
    nearest = std::min({nearest, worker.deadline, worker.step_deadline});
  }
  for (const Slot& slot : slots_) nearest = std::min(nearest, slot.respawn_at);
  return nearest;
}

}  // namespace baton::master
