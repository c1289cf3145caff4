#include "server/master/child.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "core/channel.hpp"
#include "core/resources.hpp"
#include "server/worker/worker.hpp"

namespace baton::master {

Child::Child(EventLoop& loop, const Generation& generation, std::size_t slot, OnMessage on_message)
    : access_log(generation.config.log.access),
      error_log(generation.config.log.error),
      memory_(ipc::Stats::make_memory(generation.config.sites.size())),
      on_message_(std::move(on_message)),
      retry_(loop.timers(), [this] { flush(); }) {
  for (const config::Site& site : generation.config.sites) site_names.push_back(site.name());
  auto [ours, theirs] = make_channel();
  channel_ = std::move(ours);
  watch_.emplace(loop, channel_.get(), [this] { read_messages(); });
  pid_ = checked(::fork(), "cannot start a worker");
  if (pid_ == 0) become_worker(generation, slot, theirs.get());
}

/// The master's objects are never destroyed in this process, so their descriptors are ours to take.
void Child::become_worker(const Generation& generation, std::size_t slot, int channel) try {
  std::vector<int> keep;
  const auto take = [&](int fd) { return UniqueFd(keep.emplace_back(fd)); };
  worker::Setup setup{.config = generation.config,
                      .bindings = generation.listeners.bindings(),
                      .user = generation.user,
                      .buffer_memory = generation.buffer_memory(),
                      .stats = stats(),
                      .rates = access::RateTable(*generation.rates),
                      .tls = generation.tls.get(),
                      .channel = take(channel)};
  for (const int socket : generation.listeners.sockets_for(slot, generation.worker_count)) {
    setup.listeners.push_back(take(socket));
  }
  for (std::size_t i = slot; i < generation.inboxes.size(); i += generation.worker_count) {
    setup.inboxes.push_back(take(generation.inboxes[i].read_end->get()));
  }
  if (generation.access_log) setup.access_log = take(generation.access_log->get());
  if (generation.error_log) setup.error_log = take(generation.error_log->get());

  close_descriptors_except(keep);
  worker::run(std::move(setup));
} catch (const std::exception& error) {
  write_all(STDERR_FILENO, fmt::format("baton: {}\n", error.what()));
  ::_exit(1);
}

Child::Child(EventLoop& loop, StateReader& state, OnMessage on_message)
    : access_log(state.text()),
      error_log(state.text()),

      memory_(state.descriptor()),
      pid_(static_cast<pid_t>(state.number())),
      channel_(state.descriptor()),
      on_message_(std::move(on_message)),
      retry_(loop.timers(), [this] { flush(); }) {
  for (std::size_t count = state.count(); count > 0; --count) site_names.emplace_back(state.text());
  watch_.emplace(loop, channel_.get(), [this] { read_messages(); });
}

void Child::save(StateWriter& state) const {
  state.text(access_log).text(error_log);
  state.descriptor(memory_.fd());
  state.number(pid_);
  state.descriptor(channel_.get());
  state.count(site_names.size());
  for (const std::string& name : site_names) state.text(name);
}

void Child::send(const ipc::Message& message, std::vector<SharedFd> fds) {
  outbox_.emplace_back(encode(message), std::move(fds));
  flush();
}

void Child::flush() {
  for (; !outbox_.empty(); outbox_.pop_front()) {
    std::vector<int> fds;
    for (const SharedFd& fd : outbox_.front().second) fds.push_back(fd->get());
    if (send_packet(channel_.get(), outbox_.front().first, fds) == Transfer::try_later) {
      return retry_.start(20ms);
    }
  }
}

void Child::read_messages() {
  Packet packet;
  Transfer result = Transfer::done;
  while ((result = receive_packet(channel_.get(), packet)) == Transfer::done) {
    const auto message = ipc::decode(packet.bytes);
    if (!message) continue;
    if (message->kind == ipc::Message::Kind::failed && !message->items.empty()) {
      failure_ = message->items.front();
    }
    if (on_message_) on_message_(*message, packet.fds);
  }
  if (result == Transfer::closed) watch_.reset();
}

std::string Child::last_words() {
  on_message_ = nullptr;  // That it was ready is no longer news to act on.
  read_messages();
  return failure_;
}

int Child::check_pulse() {
  const std::uint64_t turn = stats().worker.turns.get();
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
