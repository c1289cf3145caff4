#include "core/shared_jobs.hpp"

namespace baton {

Wait::State::~State() {
  if (jobs != nullptr) jobs->leave(*this);
}

void SharedJobs::run(const std::string& key, Wait& wait, Work work, Done done,
                     std::uint64_t group) {
  const auto [entry, is_new] = jobs_.try_emplace(key);
  Job& job = entry->second;
  if (is_new) {
    job.work = std::move(work);
    job.done = std::move(done);
    job.turn = loop_.turn_number();
    job.group = &groups_[group];
    job.backlog_place = job.group->backlog.insert(job.group->backlog.end(), key);
  }
  if (!wait.state_) wait.state_ = std::make_unique<Wait::State>();
  Wait::State& state = *wait.state_;
  state.waker = wait.waker_;
  state.turn = wait.turn_;
  state.jobs = this;
  state.key = key;
  state.place = job.waiters.insert(job.waiters.end(), &state);
  submit_backlogs();
}

/// The groups take turns.
void SharedJobs::submit_backlogs() {
  for (bool submitted = true; std::exchange(submitted, false);) {
    for (auto& [number, group] : groups_) submitted = submit_first(group) || submitted;
  }
  std::erase_if(groups_, [](auto& entry) {
    return entry.second.running == 0 && entry.second.backlog.empty();
  });
}

bool SharedJobs::submit_first(Group& group) {
  if (group.backlog.empty() || group.running >= max_per_group_) return false;
  const std::string& key = group.backlog.front();
  Job& job = jobs_.at(key);
  const auto result = std::make_shared<Result>();
  if (!pool_.try_submit([work = job.work, result] { *result = work(); },
                        [this, key, result] { finish(key, *result); })) {
    return false;
  }
  job.work = nullptr;
  group.backlog.pop_front();
  ++group.running;
  return true;
}

void SharedJobs::finish(const std::string& key, const Result& result) {
  const Job job = std::move(jobs_.extract(key).mapped());
  --job.group->running;
  if (job.done) job.done(result);
  for (Wait::State* state : job.waiters) {
    state->jobs = nullptr;
    if (state->turn <= job.turn) state->results.emplace_back(key, result);
    state->waker->wake();
  }
  submit_backlogs();
}

void SharedJobs::leave(Wait::State& state) {
  Job& job = jobs_.at(state.key);
  job.waiters.erase(state.place);
  if (job.waiters.empty() && job.work) {
    job.group->backlog.erase(job.backlog_place);
    jobs_.erase(state.key);
  }
}

}  // namespace baton
