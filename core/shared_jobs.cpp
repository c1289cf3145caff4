#include "core/shared_jobs.hpp"

namespace baton {

Wait::State::~State() {
  if (jobs != nullptr) jobs->leave(*this);
}

void SharedJobs::run(const std::string& key, Wait& wait, Work work, Done done) {
  const auto [entry, is_new] = jobs_.try_emplace(key);
  Job& job = entry->second;
  if (is_new) {
    job.work = std::move(work);
    job.done = std::move(done);
    job.turn = loop_.turn_number();
    job.backlog_place = backlog_.insert(backlog_.end(), key);
  }
  if (!wait.state_) wait.state_ = std::make_unique<Wait::State>();
  Wait::State& state = *wait.state_;
  state.sleeper = wait.sleeper_;
  state.turn = wait.turn_;
  state.jobs = this;
  state.key = key;
  state.place = job.waiters.insert(job.waiters.end(), &state);
  submit_backlog();
}

void SharedJobs::submit_backlog() {
  while (!backlog_.empty()) {
    const std::string& key = backlog_.front();
    Job& job = jobs_.at(key);
    const auto result = std::make_shared<Result>();
    if (!pool_.try_submit([work = job.work, result] { *result = work(); },
                          [this, key, result] { finish(key, *result); })) {
      return;
    }
    job.work = nullptr;
    backlog_.pop_front();
  }
}

void SharedJobs::finish(const std::string& key, const Result& result) {
  const Job job = std::move(jobs_.extract(key).mapped());
  if (job.done) job.done(result);
  for (Wait::State* state : job.waiters) {
    state->jobs = nullptr;
    if (state->turn <= job.turn) state->results.emplace_back(key, result);
    state->sleeper->wake();
  }
  submit_backlog();
}

void SharedJobs::leave(Wait::State& state) {
  Job& job = jobs_.at(state.key);
  job.waiters.erase(state.place);
  if (job.waiters.empty() && job.work) {
    backlog_.erase(job.backlog_place);
    jobs_.erase(state.key);
  }
}

}  // namespace baton
