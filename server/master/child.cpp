#include "server/master/child.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "core/resources.hpp"
#include "server/worker/worker.hpp"

namespace baton::master {

Child::Child(EventLoop& loop, Start start, OnMessage on_message)
    : access_log(start.generation.config.log.access),
      error_log(start.generation.config.log.error),
      route_logs(config::route_logs_of(start.generation.config)),
      stats_(sizeof(ipc::WorkerStats)),
      site_stats_(sizeof(ipc::SiteStats)),
      on_message_(std::move(on_message)),
      retry_(loop.timers(), [this] { flush(); }) {
  const std::vector<std::uint64_t>& slots = start.configuration.site_slots;
  widen_site_stats(*std::max_element(slots.begin(), slots.end()) + 1);
  auto [ours, theirs] = make_channel();
  channel_ = std::move(ours);
  watch_.emplace(loop, channel_.get(), [this] { read_messages(); });
  fd_store::Lifeline lifeline = fd_store::Lifeline::make();
  pid_ = checked(::fork(), "cannot start a worker");
  if (pid_ == 0) become_worker(std::move(start), theirs.get(), lifeline);
  lifeline_ = std::move(lifeline.write_end);
}

/// The master's objects are never destroyed in this process, so their descriptors are ours to take.
void Child::become_worker(Start start, int channel, const fd_store::Lifeline& lifeline) try {
  Generation& generation = start.generation;
  // The worker parses its own. With thousands of sites, ours would be dead weight for all its life.
  std::exchange(generation.config, {});
  std::vector<int> keep;
  const auto take = [&](int fd) { return UniqueFd(keep.emplace_back(fd)); };
  worker::Setup setup{.configuration = std::move(start.configuration),
                      .credentials = std::move(start.credentials),
                      .user = generation.user,
                      .stats = SharedMemory(take(stats_.fd())),
                      .site_stats = SharedMemory(take(site_stats_.fd())),
                      .rates = SharedMemory(take(generation.rates->fd())),
                      .ticket_keys = SharedMemory(take(generation.ticket_memory->fd())),
                      .channel = take(channel)};
  for (const SharedFd& socket :
       generation.listeners.sockets_for(start.slot, generation.worker_count)) {
    setup.listeners.push_back(take(socket->get()));
  }
  for (std::size_t i = start.slot; i < generation.inboxes.size(); i += generation.worker_count) {
    setup.inboxes.push_back(take(generation.inboxes[i].read_end->get()));
  }
  if (generation.access_log) setup.logs.access = take(generation.access_log->get());
  if (generation.error_log) setup.logs.error = take(generation.error_log->get());
  for (const auto& [target, file] : generation.route_logs) {
    setup.logs.of_routes[target] = take(file->get());
  }
  if (lifeline.read_end) {
    lifeline.attach();
    keep.push_back(lifeline.read_end.get());
  }

  close_descriptors_except(keep);
  worker::run(std::move(setup));
} catch (const std::exception& error) {
  write_all(STDERR_FILENO, fmt::format("baton: {}\n", error.what()));
  ::_exit(1);
}

Child::Saved Child::Saved::read(const StateReader& state) {
  const std::vector<std::string_view> route_logs = state.texts("route log");
  return {std::string(state.text("access log")),
          std::string(state.text("error log")),
          static_cast<pid_t>(state.number("pid")),
          state.descriptor("stats"),
          state.descriptor("site stats"),
          state.descriptor("channel"),
          {route_logs.begin(), route_logs.end()},
          state.find("lifeline") ? state.descriptor("lifeline") : UniqueFd()};
}

Child::Child(EventLoop& loop, Saved saved, OnMessage on_message)
    : access_log(std::move(saved.access_log)),
      error_log(std::move(saved.error_log)),
      route_logs(std::move(saved.route_logs)),
      stats_(std::move(saved.stats)),
      site_stats_(std::move(saved.site_stats)),
      pid_(saved.pid),
      channel_(std::move(saved.channel)),
      lifeline_(std::move(saved.lifeline)),
      on_message_(std::move(on_message)),
      retry_(loop.timers(), [this] { flush(); }) {
  watch_.emplace(loop, channel_.get(), [this] { read_messages(); });
}

StateWriter Child::save() const {
  StateWriter state;
  state.text("access log", access_log).text("error log", error_log).number("pid", pid_);
  for (const std::string& target : route_logs) state.text("route log", target);
  state.descriptor("stats", stats_.fd());
  state.descriptor("site stats", site_stats_.fd());
  state.descriptor("channel", channel_.get());
  state.descriptor("lifeline", lifeline_.get());
  return state;
}

SharedFd Child::widen_site_stats(std::size_t slot_count) {
  site_stats_.grow(slot_count * sizeof(ipc::SiteStats));
  return share(duplicate(site_stats_.fd()));
}

void Child::send(const ipc::Message& message, std::vector<SharedFd> fds) {
  send(std::make_shared<const std::string>(encode(message)), std::move(fds));
}

void Child::send(std::shared_ptr<const std::string> encoded, std::vector<SharedFd> fds) {
  queue_.add(std::move(encoded), std::move(fds));
  flush();
}

/// A timer, because epoll cannot tell when fewer descriptors are in flight.
void Child::flush() {
  if (!queue_.flush(channel_.get())) retry_.start(2ms);
}

void Child::read_messages() {
  while (const auto received = reader_.receive(channel_.get())) {
    if (received->message.kind == ipc::Message::Kind::failed) failure_ = received->message.text;
    if (on_message_) on_message_(*received);
  }
  if (reader_.is_closed()) watch_.reset();
}

std::string Child::last_words() {
  on_message_ = nullptr;  // That it was ready is no longer news to act on.
  read_messages();
  return failure_;
}

int Child::check_pulse() {
  const std::uint64_t turn = stats().turns.get();
  const bool is_alive =
      std::exchange(last_turn_, turn) != turn || turn == ipc::WorkerStats::exiting;
  missed_beats_ = is_alive ? 0 : missed_beats_ + 1;
  if (missed_beats_ == 1) send({ipc::Message::Kind::ping});
  return missed_beats_;
}

void Child::kill() const {
  ::kill(pid_, SIGKILL);
}

std::string describe_exit(int status) {
  if (WIFEXITED(status)) return fmt::format("exit status {}", WEXITSTATUS(status));
  return fmt::format("killed by signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)));
}

}  // namespace baton::master
