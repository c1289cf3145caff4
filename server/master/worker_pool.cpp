#include "server/master/worker_pool.hpp"

#include <algorithm>

#include "core/channel.hpp"
#include "server/master/log_files.hpp"

namespace baton::master {
namespace {

using ipc::Message;
using State = Supervisor::State;

// Enough to spread one worker's connections, and within what one message can carry.
constexpr std::size_t max_successors = 64;

// Checks are counted, and not time, so a pause of the whole machine or container accuses nobody.
constexpr Duration pulse_interval = 2s;
constexpr auto missed_beats_when_stuck = Supervisor::stuck_time / pulse_interval;

}  // namespace

WorkerPool::WorkerPool(EventLoop& loop, Supervisor& supervisor, EventLoop::Callback after_message)
    : loop_(loop),
      supervisor_(supervisor),
      after_message_(std::move(after_message)),
      pulse_timer_(loop.timers(), [this] { check_pulses(); }) {
  pulse_timer_.start(pulse_interval);
}

void WorkerPool::check_pulses() {
  pulse_timer_.start_at(steady_now() + pulse_interval);
  for (const auto& [id, child] : children_) {
    if (child->check_pulse() < missed_beats_when_stuck) continue;
    const Supervisor::Worker& worker = supervisor_.workers().at(id);
    if (worker.state == State::serving) ++metrics_.worker_restarts;
    supervisor_.worker_stuck(id, loop_.now());
  }
  after_message_();
}

void WorkerPool::spawn(WorkerId id, const Generation& generation) {
  try {
    const std::size_t slot = supervisor_.workers().at(id).slot;
    children_.emplace(id, std::make_unique<Child>(loop_, generation, slot, listener_for(id)));
    if (unready_) send(id, Message::Kind::unready);
    log::debug("worker {} started", children_.at(id)->pid());
  } catch (const std::runtime_error& error) {
    log::error("{}", error.what());
    supervisor_.worker_exited(id, error.what(), loop_.now());
  }
}

void WorkerPool::retire(WorkerId id, const Generation& generation) {
  Message message{Message::Kind::retire};
  for (const net::Binding& binding : generation.listeners.bindings()) {
    if (binding.purpose != config::Purpose::https) message.items.push_back(binding.bound.text());
  }
  const std::size_t count = std::min(generation.worker_count, max_successors);
  const std::size_t first =
      supervisor_.workers().at(id).slot * (count < max_successors ? 1 : count);
  std::vector<SharedFd> inboxes;
  for (std::size_t i = first; i < first + count; ++i) {
    inboxes.push_back(generation.inboxes.at(i % generation.worker_count).write_end);
  }
  children_.at(id)->send(message, std::move(inboxes));
}

void WorkerPool::kill(WorkerId id) {
  // Its fork may have failed since the supervisor decided this.
  if (children_.contains(id)) children_.at(id)->kill();
}

Child::OnMessage WorkerPool::listener_for(WorkerId id) {
  return [this, id](const Message& message, const auto& fds) { on_message(id, message, fds); };
}

void WorkerPool::on_message(WorkerId id, const Message& message, const std::vector<UniqueFd>& fds) {
  Child& child = *children_.at(id);
  if (message.kind == Message::Kind::ready) {
    if (!message.items.empty()) confinement_ = message.items.front();
    supervisor_.worker_ready(id);
  }
  if (message.kind == Message::Kind::retired) supervisor_.worker_retired(id, loop_.now());
  if (message.kind == Message::Kind::wants_to_leave)
    supervisor_.worker_wants_to_leave(id, loop_.now());
  if (message.kind == Message::Kind::reopened && child.unanswered_reopens > 0)
    --child.unanswered_reopens;
  if (message.kind == Message::Kind::wants_metrics && !fds.empty()) send_metrics(fds[0].get());
  after_message_();
}

void WorkerPool::send_metrics(int channel) const {
  Metrics all = metrics_;
  for (const auto& [id, child] : children_) {
    all.add_totals(child->stats(), child->site_names);
    all.add_gauges(child->stats());
  }
  try {
    send_packet(channel, "metrics", std::array{memory_file(all.render()).get()});
  } catch (const std::runtime_error& error) {
    log::error("{}", error.what());
  }
}

void WorkerPool::log_confinement() {
  if (std::exchange(logged_confinement_, confinement_) != confinement_)
    log::info("{}", confinement_);
}

void WorkerPool::become_unready() {
  unready_ = true;
  for (const auto& [id, child] : children_) child->send({Message::Kind::unready});
}

void WorkerPool::on_exit(pid_t pid, int status) {
  const auto found = std::find_if(children_.begin(), children_.end(),
                                  [&](const auto& entry) { return entry.second->pid() == pid; });
  if (found == children_.end()) return;
  const WorkerId id = found->first;
  const std::string failure = found->second->last_words();
  metrics_.add_totals(found->second->stats(), found->second->site_names);
  children_.erase(found);

  const State state = supervisor_.workers().at(id).state;
  const std::string cause =
      fmt::format("worker {} died: {}", pid, failure.empty() ? describe_exit(status) : failure);
  const bool was_leaving = state == State::retiring || state == State::draining;
  if (state == State::killed || (was_leaving && status == 0)) {
    log::debug("worker {} exited", pid);

  } else {
    log::error("{}", cause);
  }
  const Supervisor::Worker& worker = supervisor_.workers().at(id);
  if (worker.owns_slot && worker.generation == supervisor_.generation()) ++metrics_.worker_restarts;
  supervisor_.worker_exited(id, cause, loop_.now());
}

void WorkerPool::reopen_logs(const std::function<SharedFd(const std::string&)>& open) {
  for (const auto& [id, child] : children_) {
    Message message{Message::Kind::reopen};
    std::vector<SharedFd> files;
    for (const auto& [name, path] :
         {std::pair{"access", child->access_log}, std::pair{"error", child->error_log}}) {
      if (SharedFd file = is_log_file(path) ? open(path) : nullptr) {
        message.items.emplace_back(name);
        files.push_back(std::move(file));
      }
    }
    ++child->unanswered_reopens;
    child->send(message, std::move(files));
  }
}

bool WorkerPool::is_reopening() const {
  return std::any_of(children_.begin(), children_.end(),
                     [](const auto& entry) { return entry.second->unanswered_reopens > 0; });
}

void WorkerPool::save(StateWriter& state) const {
  metrics_.save(state);
  state.count(supervisor_.generation()).count(children_.size());
  for (const auto& [id, child] : children_) {
    const Supervisor::Worker& worker = supervisor_.workers().at(id);
    state.count(id).count(worker.generation).count(worker.slot);
    state.number(static_cast<int>(worker.state));
    state.time(worker.started);
    state.time(worker.deadline);
    state.number(worker.drain_timeout.count()).number(worker.owns_slot ? 1 : 0);
    child->save(state);
  }
}

void WorkerPool::restore(StateReader& state, const Generation& generation) {
  metrics_.restore(state);
  const std::uint64_t number = state.count();
  std::map<WorkerId, Supervisor::Worker> workers;
  for (std::size_t count = state.count(); count > 0; --count) {
    const WorkerId id = state.count();
    workers[id] = {.generation = state.count(),
                   .slot = state.count(),
                   .state = static_cast<State>(state.number()),
                   .started = state.time(),
                   .deadline = state.time(),
                   .drain_timeout = Duration(state.number()),
                   .owns_slot = state.number() != 0};
    children_[id] = std::make_unique<Child>(loop_, state, listener_for(id));
  }
  supervisor_.restore(number, generation.plan(), std::move(workers), loop_.now());
}

}  // namespace baton::master
