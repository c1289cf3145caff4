#include "server/worker/worker.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "core/resources.hpp"
#include "core/thread_pool.hpp"
#include "server/ipc/exec.hpp"
#include "server/ipc/messages.hpp"
#include "server/net/acceptor.hpp"
#include "server/observe/error_log.hpp"
#include "server/quic/connections.hpp"
#include "server/worker/reloader.hpp"
#include "server/worker/sandbox.hpp"
#include "server/worker/service.hpp"
#include "server/worker/setup.hpp"

namespace baton::worker {
namespace {

using Kind = ipc::Message::Kind;
using Received = ipc::MessageReader::Received;

/// The descriptors that are left for connections, files and hand-overs. A log takes two while it is
/// reopened.
std::size_t spare_descriptors(std::size_t sockets, std::size_t logs) {
  const std::size_t own = 16 + sockets + 2 * logs;
  return std::max(descriptor_limit(), own + 4) - own;
}

std::size_t max_open_files(const Setup& setup) {
  const std::size_t sockets = setup.listeners.size() + setup.inboxes.size();
  return std::min<std::size_t>(spare_descriptors(sockets, setup.logs.size()) / 16, 4096);
}

std::size_t max_connections(const config::Limits& limits, std::size_t free) {
  const std::size_t most = free - free / 8;
  const std::size_t wanted = limits.connections.value_or(free - free / 4);
  if (wanted > most) {
    log::warn("limits.connections is {}, but the descriptor limit of {} allows only {}", wanted,
              descriptor_limit(), most);
  }
  return std::min(wanted, most);
}

LogFiles take_logs(Received& received) {
  if (received.lost_fds) log::error("the old log files stay in use: no descriptor is free");
  LogFiles logs;
  for (std::size_t i = 0; i < std::min(received.fds.size(), received.message.items.size()); ++i) {
    logs[received.message.items[i]] = std::move(received.fds[i]);
  }
  return logs;
}

class Worker : Pinned {
 public:
  explicit Worker(Setup setup);
  /// Exits the process, without waiting for pool threads that a dead disk may hold.
  [[noreturn]] void run(const std::string& confinement);

 private:
  void apply(Reloader::Prepared next, LogFiles logs);
  void use_logs(LogFiles logs);
  void after_poll();
  void read_messages();
  void handle(Received received);
  void retire(const ipc::Message& message, std::vector<UniqueFd> inboxes);
  void stop();
  void start_draining(bool has_successors);
  void tell(const ipc::Message& message) { ipc::send_short(channel_.get(), message); }

  UniqueFd channel_;
  ipc::MessageReader messages_;
  EventLoop loop_;
  SignalWatch signals_;  // The master's other signals stay blocked: it decides what they mean.
  observe::ErrorLog error_log_;
  SharedMemory stats_memory_;
  ipc::WorkerStats& stats_;
  Service service_;
  net::Connections connections_;
  net::Overload overload_;
  net::Acceptor acceptor_;
  quic::Connections quic_;
  Reloader reloader_;
  std::optional<Watch> channel_watch_;
  Timer drain_deadline_;
  bool draining_ = false;
  bool master_restarts_ = false;
};

Worker::Worker(Setup setup)
    : channel_(std::move(setup.channel)),
      signals_(loop_, {SIGTERM}, [this](int) { tell({Kind::wants_to_leave}); }),
      stats_memory_(std::move(setup.stats)),
      stats_(stats_memory_.as<ipc::WorkerStats>().front()),
      service_(loop_, {.stats = stats_,
                       .rates = std::move(setup.rates),
                       .ticket_keys = std::move(setup.ticket_keys),
                       .master = channel_.get(),
                       .max_open_files = max_open_files(setup),
                       .start_connector =
                           [this](UniqueFd channel) {
                             ipc::send_short(channel_.get(), {Kind::wants_connector},
                                             std::array{channel.get()});
                           }}),
      connections_(loop_, service_, service_.tls(), service_.memory(), stats_),
      overload_(loop_, connections_, service_.memory()),
      acceptor_(loop_, connections_, overload_, std::move(setup.inboxes)),
      quic_(loop_, service_, service_.tls(), service_.memory(), stats_, overload_,
            std::move(setup.quic_peers)),
      reloader_(loop_, [this](const ipc::Message& answer) { tell(answer); }),
      drain_deadline_(loop_.timers(), [this] {
        log::warn("drain_timeout has passed; closing {} connections", overload_.connection_count());
        loop_.stop();
      }) {
  service_.update_credentials(setup.credentials);
  apply({std::make_shared<CompiledConfig>(std::move(setup.configuration)),
         std::move(setup.site_stats), std::move(setup.listeners)},
        std::move(setup.logs));
  channel_watch_.emplace(loop_, channel_.get(), [this] { read_messages(); });
  loop_.set_after_poll([this] { after_poll(); });
}

/// The one way in which a config takes effect, at the start and in every reload.
void Worker::apply(Reloader::Prepared next, LogFiles logs) {
  const config::Limits& limits = next.compiled->config.limits;
  service_.use(next.compiled, std::move(next.site_stats));
  // Setting OpenSSL up takes milliseconds, which the first client should not have to wait for.
  const auto has_tls = [](const config::Site& site) { return site.tls.has_value(); };
  if (std::ranges::any_of(service_.config().sites, has_tls)) service_.tls().native();
  use_logs(std::move(logs));
  const std::size_t listener_count = next.listeners.size();
  quic_.use({next.compiled, &next.compiled->endpoints}, limits, next.compiled->quic_key,
            next.listeners);
  const std::size_t udp_count = listener_count - next.listeners.size();
  acceptor_.take_queued_elsewhere(next.listeners);
  connections_.use({next.compiled, &next.compiled->endpoints}, limits);
  acceptor_.use(std::move(next.listeners));
  const std::size_t log_count = config::logs_of(service_.config()).size();
  overload_.set_max_connections(
      max_connections(limits, spare_descriptors(acceptor_.socket_count() + udp_count, log_count)));
  return_free_memory();
}

void Worker::use_logs(LogFiles logs) {
  error_log_.use(service_.config().log, share(std::move(logs["error"])));
  service_.access_log().use(service_.config(), std::move(logs));
}

void Worker::run(const std::string& confinement) {
  int status = 0;
  try {
    tell({Kind::ready, confinement + service_.changes().remark()});
    loop_.run();
  } catch (const std::exception& error) {
    log::error("the worker cannot go on: {}", error.what());
    status = 1;
  }
  stats_.turns.set(ipc::WorkerStats::exiting);
  const auto reason =
      status == 0 ? ipc::CloseReason::drain_timeout : ipc::CloseReason::system_error;
  connections_.close_all(reason);
  quic_.close_all(reason);
  service_.access_log().close();
  error_log_.close();
  ::_exit(status);
}

void Worker::after_poll() {
  quic_.receive();
  connections_.run_batch();
  quic_.run_batch();
  if (service_.take_descriptor_shortage()) overload_.free_descriptors();
  overload_.keep_to_memory_budget();
  stats_.open_connections.set(overload_.connection_count());
  stats_.turns.set(loop_.turn_number());
  stats_[ipc::Total::lost_log_lines].add(error_log_.take_lost_count());
  service_.publish_stats();
  if (draining_ && overload_.connection_count() == 0) loop_.stop();
}

void Worker::read_messages() {
  while (auto received = messages_.receive(channel_.get())) handle(std::move(*received));
  if (!messages_.is_closed()) return;
  channel_watch_.reset();
  service_.acme().stop_waiting();
  if (master_restarts_) {
    log::info("the restart is done; finishing the responses under way");
    return retire({}, {});
  }
  log::warn("the master is gone; finishing the responses under way");
  stop();
}

void Worker::handle(Received received) {
  switch (const ipc::Message& message = received.message; message.kind) {
    case Kind::serve:
      service_.connect_backends();
      quic_.start();
      return acceptor_.start();
    case Kind::credentials: {
      ipc::Credentials changed;
      Record(message.text).list("credential", changed);
      return service_.update_credentials(changed);
    }
    case Kind::certificate:
      return service_.acme().update(Record::read<ipc::CertificateNews>(message.text));
    case Kind::udp_sockets:
      return quic_.use(received.fds);
    case Kind::prepare:
      return reloader_.prepare(std::move(received));
    case Kind::switch_over:
      apply(reloader_.take(), take_logs(received));
      service_.connect_backends();
      return tell({Kind::switched});
    case Kind::discard:
      return reloader_.discard();
    case Kind::retire:
      return retire(message, std::move(received.fds));
    case Kind::stop:
      return stop();
    case Kind::reopen:
      use_logs(take_logs(received));
      return tell({Kind::reopened});
    case Kind::readiness:
      return service_.set_why_unready(message.text);
    case Kind::restart:
      master_restarts_ = true;
      return;
    default:
      return;
  }
}

void Worker::retire(const ipc::Message& message, std::vector<UniqueFd> inboxes) {
  std::vector<SocketAddress> still_served;
  for (const std::string& text : message.items) still_served.push_back(resolve_address(text).at(0));
  connections_.hand_over(std::move(inboxes), std::move(still_served));
  quic_.drain(true);
  start_draining(true);
  tell({Kind::retired});
  service_.free_caches();
}

void Worker::stop() {
  service_.set_why_unready("stopping");
  service_.acme().stop_waiting();
  connections_.wind_down();
  quic_.drain(false);
  start_draining(false);
}

void Worker::start_draining(bool has_successors) {
  if (std::exchange(draining_, true)) return;
  reloader_.discard();
  acceptor_.close(has_successors);
  drain_deadline_.start(service_.config().limits.drain_timeout);
}

}  // namespace

void run_if_worker() {
  UniqueFd file = ipc::take_state_file(setup_variable);
  if (!file) return;
  // The exec has named this process "exe", after /proc/self/exe.
  ::prctl(PR_SET_NAME, program_invocation_short_name);
  auto setup = Record::read<Setup>(read_memory_file(file.get()), Record::Descriptors::inherited);
  file.reset();
  const UniqueFd channel = duplicate(setup.channel.get());
  try {
    if (setup.user) become(*setup.user);
    limit_thread_memory();
    grow_descriptor_table();
    const std::string confinement = confine();
    Worker(std::move(setup)).run(confinement);
  } catch (const std::exception& error) {
    ipc::send_short(channel.get(), {Kind::failed, error.what()});
  }
  ::_exit(1);
}

}  // namespace baton::worker
