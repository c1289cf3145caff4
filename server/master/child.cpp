#include "server/master/child.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/ipc/exec.hpp"
#include "server/proxy/connector.hpp"
#include "server/quic/peers.hpp"
#include "server/worker/setup.hpp"

namespace baton::master {
namespace {

/// The master's environment may hold passwords and tokens. A worker keeps only the variables that
/// configure its libraries, or a sanitizer.
void drop_environment() {
  constexpr std::array prefixes{"LD_", "GLIBC_", "MALLOC_", "OPENSSL_", "GCOV_"};
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view text = *entry;
    names.emplace_back(take_until(text, '='));
  }
  for (const std::string& name : names) {
    const auto begins_it = [&](const char* prefix) { return name.starts_with(prefix); };
    if (std::ranges::none_of(prefixes, begins_it) && !name.ends_with("SAN_OPTIONS")) {
      ::unsetenv(name.c_str());
    }
  }
}

/// Adds what `generation` has open for one slot. It is only for a forked process, where the
/// master's objects are never destroyed, so that their descriptors are free to take.
void take_descriptors(const Generation& generation, std::size_t slot,
                      const std::vector<SharedFd>& udp_sockets, worker::Setup& setup) {
  const auto take = [](const SharedFd& fd) { return UniqueFd(fd ? fd->get() : -1); };
  setup.rates = std::move(*generation.rates);
  setup.ticket_keys = std::move(*generation.ticket_memory);
  for (const SharedFd& socket : generation.listeners.sockets_for(slot, generation.worker_count)) {
    setup.listeners.push_back(take(socket));
  }
  for (const SharedFd& socket : udp_sockets) setup.listeners.push_back(take(socket));
  for (std::size_t i = slot; i < generation.inboxes.size(); i += generation.worker_count) {
    setup.inboxes.push_back(take(generation.inboxes[i].read_end));
  }
  for (const auto& [name, file] : generation.logs) setup.logs[name] = take(file);
}

/// A child runs our binary afresh, so that it has none of the master's memory or secrets.
[[noreturn]] void exec_child(const char* role, const char* variable, const Record& setup,
                             std::vector<int> keep) {
  std::ranges::copy(setup.descriptors(), std::back_inserter(keep));
  close_descriptors_except(keep);
  drop_environment();
  const UniqueFd state = memory_file(setup.bytes());
  ipc::exec_self({program_invocation_name, role}, variable, state.get(), keep);
}

}  // namespace

Child::Child(EventLoop& loop, OnMessage on_message)
    : loop_(loop), on_message_(std::move(on_message)), retry_(loop.timers(), [this] { flush(); }) {}

void Child::start(const Generation& generation, std::size_t slot, ipc::Configuration configuration,
                  ipc::Credentials credentials) {
  logs = config::logs_of(generation.config);
  stats_ = SharedMemory(sizeof(ipc::WorkerStats));
  site_stats_ =
      SharedMemory((std::ranges::max(configuration.site_slots) + 1) * sizeof(ipc::SiteStats));
  quic_peers_ = SharedMemory(sizeof(quic::PeerTable));
  auto [ours, theirs] = make_channel();
  channel_ = std::move(ours);
  watch_channel();
  fd_store::Lifeline lifeline = fd_store::Lifeline::make();
  const std::vector<SharedFd> udp_sockets = generation.quic.sockets_for(::getpid());
  pid_ = checked(::fork(), "cannot start a worker");
  if (pid_ != 0) {
    generation.quic.hand_over(pid_);
    lifeline_ = std::move(lifeline.write_end);
    return;
  }
  worker::Setup setup{.configuration = std::move(configuration),
                      .credentials = std::move(credentials),
                      .user = generation.user,
                      .stats = std::move(stats_),
                      .site_stats = std::move(site_stats_),
                      .quic_peers = std::move(quic_peers_),
                      .channel = std::move(theirs)};
  try {
    take_descriptors(generation, slot, udp_sockets, setup);
    std::vector<int> keep;
    if (lifeline.read_end) {
      lifeline.attach();
      keep.push_back(lifeline.read_end.get());
    }
    exec_child("(worker)", worker::setup_variable, Record::of(setup), std::move(keep));
  } catch (const std::exception& error) {
    ipc::send_short(setup.channel.get(), {ipc::Message::Kind::failed, error.what()});
  }
  ::_exit(1);
}

/// A connector exits when its channel closes, so nobody has to stop it. But a worker gets only one
/// for each generation, so that one that has been taken over cannot fill the machine with them.
void Child::start_connector(const Generation& generation, std::uint64_t number, int channel) {
  if (std::exchange(connector_generation_, number) == number && connector_) {
    ::syscall(SYS_pidfd_send_signal, connector_.get(), SIGKILL, nullptr, 0);
  }
  const pid_t pid = ::fork();
  if (pid < 0) return log::error("cannot start a connector: {}", error_text(errno));
  if (pid > 0) return connector_.reset(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  try {
    const proxy::ConnectorSetup setup{generation.user, UniqueFd(channel),
                                      config::backends_of(generation.config)};
    exec_child("(connector)", proxy::connector_variable, Record::of(setup), {});
  } catch (const std::exception&) {
    ::_exit(1);
  }
}

void Child::describe(Record& record) {
  record.field("pid", pid_).field("channel", channel_);
  record.field("stats", stats_).field("site stats", site_stats_);
  record.field("access log", logs["access"]).field("error log", logs["error"]);
  std::vector<std::string> of_routes;
  for (const auto& [name, target] : logs) {
    if (name == target) of_routes.push_back(target);
  }
  record.list("route log", of_routes);
  for (const std::string& target : of_routes) logs[target] = target;
  if (record.is_reading() ? record.has("quic peers") : static_cast<bool>(quic_peers_))
    record.field("quic peers", quic_peers_);
  if (record.has("lifeline")) record.field("lifeline", lifeline_);
  if (record.is_reading() && channel_) watch_channel();
}

void Child::watch_channel() {
  watch_.emplace(loop_, channel_.get(), [this] { read_messages(); });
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

/// It retries on a timer, because epoll cannot tell when fewer descriptors are in flight.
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
  on_message_ = nullptr;  // Nobody may act on a "ready" from a worker that has since exited.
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
