#include "server/master/worker_pool.hpp"

#include <algorithm>
#include <array>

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

/// The worker keeps the file that it has for a log that is null here.
void send_logs(Child& child, Message::Kind kind, const std::map<std::string, SharedFd>& logs) {
  Message message{kind};
  std::vector<SharedFd> files;
  for (const auto& [name, file] : logs) {
    if (!file) continue;
    message.items.emplace_back(name);
    files.push_back(file);
  }
  child.send(message, std::move(files));
}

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

void WorkerPool::spawn(WorkerId id, const Generation& generation,
                       ipc::Credentials credentials) try {
  auto child = std::make_unique<Child>(loop_, listener_for(id));
  child->start(generation, supervisor_.workers().at(id).slot,
               generation.for_workers(metrics_.slots_for(generation.config)),
               std::move(credentials));
  if (child->lifeline()) fd_store::add(fd_store::lifelines, std::array{child->lifeline().get()});
  child->send(readiness());
  log::debug("worker {} started", child->pid());
  children_.emplace(id, std::move(child));
} catch (const std::runtime_error& error) {
  log::error("{}", error.what());
  supervisor_.worker_exited(id, error.what(), loop_.now());
}

void WorkerPool::send(WorkerId id, Message::Kind kind) {
  if (children_.contains(id)) children_.at(id)->send({kind});
}

void WorkerPool::offer(WorkerId id, const Generation& generation) try {
  if (!children_.contains(id)) return;
  const std::uint64_t change = supervisor_.change_number();
  std::shared_ptr<const std::string> encoded = offer_.lock();
  if (std::exchange(offered_change_, change) != change || !encoded) {
    const Record offer = Record::of(generation.for_workers(metrics_.slots_for(generation.config)));
    offer_ = encoded = std::make_shared<const std::string>(
        ipc::encode({.kind = Message::Kind::prepare, .text = offer.bytes(), .change = change}));
  }
  Child& child = *children_.at(id);
  std::vector<SharedFd> fds =
      generation.listeners.sockets_for(supervisor_.workers().at(id).slot, generation.worker_count);
  std::ranges::copy(generation.quic.sockets_for(child.pid()), std::back_inserter(fds));
  fds.insert(fds.begin(), child.widen_site_stats(metrics_.slot_count()));
  child.send(std::move(encoded), std::move(fds));
} catch (const std::runtime_error& error) {
  supervisor_.worker_refused(id, supervisor_.change_number(), error.what(), loop_.now());
}

/// The logs go only now, since they may have been reopened after the offer.
void WorkerPool::switch_over(WorkerId id, const Generation& generation) {
  Child& child = *children_.at(id);
  child.logs = config::logs_of(generation.config);
  send_logs(child, Message::Kind::switch_over, generation.logs);
}

void WorkerPool::send_credentials(ipc::Credentials changed) {
  if (changed.empty()) return;
  send_to_all({Message::Kind::credentials, Record().list("credential", changed).bytes()});
}

void WorkerPool::send_to_all(const Message& message) {
  const auto encoded = std::make_shared<const std::string>(ipc::encode(message));
  for (const auto& [id, child] : children_) child->send(encoded);
}

void WorkerPool::retire(WorkerId id, const Generation& generation) {
  Message message{Message::Kind::retire};
  for (const ipc::Binding& binding : generation.listeners.bindings()) {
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

void WorkerPool::send_udp_sockets(const Generation& current) {
  for (const auto& [id, worker] : supervisor_.workers()) {
    if (worker.state > State::serving || !children_.contains(id)) continue;
    Child& child = *children_.at(id);
    child.send({Message::Kind::udp_sockets}, current.quic.sockets_for(child.pid()));
  }
  steer(current);
}

void WorkerPool::steer(const Generation& generation) const {
  if (generation.quic.empty()) return;
  std::set<pid_t> serving;
  for (const auto& [id, worker] : supervisor_.workers()) {
    if (worker.state == State::serving && children_.contains(id))
      serving.insert(children_.at(id)->pid());
  }
  generation.quic.steer(serving);
}

void WorkerPool::kill(WorkerId id) {
  if (children_.contains(id)) children_.at(id)->kill();
}

void WorkerPool::leave_for_restart() {
  for (const auto& [id, child] : children_) {
    child->send({Message::Kind::restart});
    fd_store::add(fd_store::channels, std::array{child->channel()});
  }
}

Child::OnMessage WorkerPool::listener_for(WorkerId id) {
  return [this, id](const auto& received) { on_message(id, received); };
}

void WorkerPool::on_message(WorkerId id, const ipc::MessageReader::Received& received) {
  const auto& [message, fds, lost_fds] = received;
  Child& child = *children_.at(id);
  if (message.kind == Message::Kind::ready) {
    confinement_ = message.text;
    supervisor_.worker_ready(id);
  }
  if (message.kind == Message::Kind::prepared) supervisor_.worker_prepared(id, message.change);
  if (message.kind == Message::Kind::cannot_prepare) {
    supervisor_.worker_refused(
        id, message.change, fmt::format("worker {}: {}", child.pid(), message.text), loop_.now());
  }
  if (message.kind == Message::Kind::switched) supervisor_.worker_switched(id);
  if (message.kind == Message::Kind::retired) supervisor_.worker_retired(id, loop_.now());
  if (message.kind == Message::Kind::wants_to_leave)
    supervisor_.worker_wants_to_leave(id, loop_.now());
  if (message.kind == Message::Kind::reopened && child.unanswered_reopens > 0)
    --child.unanswered_reopens;
  if (message.kind == Message::Kind::wants_metrics && !fds.empty()) send_metrics(fds[0].get());
  if (message.kind == Message::Kind::wants_connector && !fds.empty())
    start_connector(child, fds[0].get());
  if (message.kind == Message::Kind::wants_certificate ||
      message.kind == Message::Kind::challenged) {
    if (const auto answer = on_certificate_message(message)) child.send(*answer);
  }
  after_message_();
}

void WorkerPool::send_metrics(int channel) const {
  Metrics all = metrics_;
  for (const auto& [id, child] : children_) {
    all.add_totals(child->stats(), child->site_stats());
    all.add_gauges(child->stats());
  }
  try {
    send_packet(channel, "metrics",
                std::array{memory_file(all.render() + describe_health()).get()});
  } catch (const std::runtime_error& error) {
    log::error("{}", error.what());
  }
}

void WorkerPool::log_confinement() {
  if (std::exchange(logged_confinement_, confinement_) != confinement_)
    log::info("{}", confinement_);
}

Message WorkerPool::readiness() const {
  if (is_stopping_) return {Message::Kind::readiness, "stopping"};
  return {Message::Kind::readiness, has_lost_all_roots_ ? "no site has its root" : ""};
}

void WorkerPool::announce_stop() {
  is_stopping_ = true;
  for (const auto& [id, child] : children_) child->send(readiness());
}

void WorkerPool::set_has_lost_all_roots(bool has_lost_all) {
  if (std::exchange(has_lost_all_roots_, has_lost_all) == has_lost_all) return;
  for (const auto& [id, child] : children_) child->send(readiness());
}

void WorkerPool::on_exit(pid_t pid, int status, const Generation& current) {
  const auto found = std::find_if(children_.begin(), children_.end(),
                                  [&](const auto& entry) { return entry.second->pid() == pid; });
  if (found == children_.end()) return;
  const WorkerId id = found->first;
  const std::string failure = found->second->last_words();
  metrics_.add_totals(found->second->stats(), found->second->site_stats());
  if (status != 0) current.quic.reset_peers(loop_, found->second->quic_peers());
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
  steer(current);
}

void WorkerPool::reopen_logs(const std::function<SharedFd(const std::string&)>& open) {
  for (const auto& [id, child] : children_) {
    std::map<std::string, SharedFd> logs;
    for (const auto& [name, target] : child->logs) {
      if (is_log_file(target)) logs[name] = open(target);
    }
    ++child->unanswered_reopens;
    send_logs(*child, Message::Kind::reopen, logs);
  }
}

bool WorkerPool::is_reopening() const {
  return std::any_of(children_.begin(), children_.end(),
                     [](const auto& entry) { return entry.second->unanswered_reopens > 0; });
}

void WorkerPool::describe(Record& record, const Generation& current) {
  std::uint64_t generation = supervisor_.generation();
  std::map<WorkerId, Supervisor::Worker> workers = supervisor_.workers();
  record.field("metrics", metrics_).field("generation", generation);
  record.flag("lost all roots", has_lost_all_roots_);
  record.entries("worker", workers, [&](Record& part, WorkerId& id, Supervisor::Worker& worker) {
    part.field("id", id).field("generation", worker.generation).field("slot", worker.slot);
    part.field("state", worker.state).flag("owns slot", worker.owns_slot);
    part.field("started", worker.started).field("deadline", worker.deadline);
    part.field("drain ms", worker.drain_timeout);
    if (part.is_reading()) children_[id] = std::make_unique<Child>(loop_, listener_for(id));
    children_.at(id)->describe(part);
  });
  if (!record.is_reading()) return;
  supervisor_.restore(generation, {current.worker_count, current.config.limits.drain_timeout},
                      std::move(workers), loop_.now());
}

}  // namespace baton::master
