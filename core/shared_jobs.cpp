#include "core/shared_jobs.hpp"

#include "core/text.hpp"

namespace baton {
namespace {

/// One IPv6 client has a whole /64 to choose its addresses from.
std::uint64_t client_id(const IpAddress& address) {
  return StringHash()({reinterpret_cast<const char*>(address.bytes.data()),
                       address.is_v4() ? address.bytes.size() : 8});
}

}  // namespace

void SharedJobs::join(const std::string& key, Job& job, Wait& wait, std::uint64_t cost) {
  if (!job.callers.add(wait) || job.start_turn) return;
  job.callers.on_leave = [this, &key](const Wait::State& state) { leave(key, state); };
  keys_[&job.callers] = &key;
  wait.state().place_in_queue =
      groups_[job.group].queues[client_id(wait.client())].emplace(cost, &wait.state());
  start_jobs();
}

void SharedJobs::leave(const std::string& key, const Wait::State& state) {
  const auto entry = jobs_.find(key);
  Job& job = entry->second;
  if (job.start_turn) return;
  dequeue(groups_.at(job.group), state);
  if (!job.callers.waiters().empty()) return;
  keys_.erase(&job.callers);
  jobs_.erase(entry);
}

void SharedJobs::dequeue(Group& group, const Wait::State& state) {
  const auto queue = group.queues.find(client_id(state.client));
  queue->second.erase(state.place_in_queue);
  if (queue->second.empty()) group.queues.erase(queue);
}

void SharedJobs::start_jobs() {
  for (bool started = true; std::exchange(started, false);) {
    for (auto& [number, group] : groups_) started = start_next(group) || started;
  }
  std::erase_if(groups_, [](const auto& entry) {
    return entry.second.running == 0 && entry.second.queues.empty();
  });
}

bool SharedJobs::start_next(Group& group) {
  if (group.queues.empty() || group.running >= max_per_group_ || executor_->full()) return false;
  auto next = group.queues.upper_bound(group.last_client);
  if (next == group.queues.end()) next = group.queues.begin();
  group.last_client = next->first;
  auto& entry = *jobs_.find(*keys_.extract(next->second.begin()->second->list).mapped());
  Job& job = entry.second;
  for (const Wait::State* waiter : job.callers.waiters()) dequeue(group, *waiter);
  job.start_turn = loop_.turn_number();
  ++group.running;
  const auto work = [&job] {
    try {
      job.result = job.work();
    } catch (...) {
      job.failure = std::current_exception();
    }
  };
  executor_->submit(work, [this, &entry] { finish(entry.first); });
  return true;
}

void SharedJobs::finish(const std::string& key) {
  const auto node = jobs_.extract(key);
  Job& job = node.mapped();
  --groups_.at(job.group).running;
  if (job.failure) report(job.failure);
  job.done(job.result);
  for (Wait::State* state : job.callers.waiters()) {
    if (state->turn <= job.start_turn) state->results.emplace_back(key, job.result);
  }
  job.callers.wake_all();
  start_jobs();
}

void SharedJobs::report(const std::exception_ptr& failure) try {
  std::rethrow_exception(failure);
} catch (const std::exception& error) {
  failure_reports_.write(log::Level::error, loop_.now(),
                         fmt::format("a background job failed: {}", error.what()));
}

}  // namespace baton
