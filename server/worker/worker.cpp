#include "server/worker/worker.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "core/resources.hpp"
#include "core/thread_pool.hpp"
#include "server/ipc/messages.hpp"
#include "server/net/acceptor.hpp"
#include "server/worker/sandbox.hpp"
#include "server/worker/service.hpp"

namespace baton::worker {
namespace {

constexpr std::size_t max_waiting_error_bytes = 1024 * 1024;

/// How the descriptors are divided. What connections leave is for files, logs and hand-overs.
struct Budget {
  std::size_t connections;
  std::size_t cached_files;
};

Budget divide_descriptors(const Setup& setup) {
  const std::size_t limit = descriptor_limit();
  const std::size_t own = 20 + setup.listeners.size() + setup.inboxes.size();
  const std::size_t free = limit > own + 4 ? limit - own : 4;
  const std::size_t most = free - free / 8;
  const std::size_t connections = setup.config.limits.connections.value_or(free - free / 4);
  if (connections > most) {
    log::warn("limits.connections is {}, but the descriptor limit of {} allows only {}",
              connections, limit, most);
  }
  return {std::min(connections, most), std::min<std::size_t>(free / 16, 4096)};
}

/// Null if the log is off. Nothing may be logged once the result is destroyed.
std::unique_ptr<LogWriter> start_error_log(Setup& setup) {
  std::unique_ptr<LogWriter> writer;
  if (setup.error_log) {
    writer = std::make_unique<LogWriter>(std::move(setup.error_log), max_waiting_error_bytes);
  }
  log::configure(setup.config.log.level, [output = writer.get()](std::string_view line) {
    if (output != nullptr) output->write(line);
  });
  return writer;
}

class Worker : Pinned {
 public:
  explicit Worker(Setup& setup);
  /// Exits the process, without waiting for pool threads that a dead disk may hold.
  [[noreturn]] void run(const std::string& confinement);

 private:
  void after_poll();
  void read_messages();
  void handle(const ipc::Message& message, std::vector<UniqueFd> fds);
  void retire(const ipc::Message& message, std::vector<UniqueFd> inboxes);
  void stop();
  void start_draining(bool has_successors);
  void reopen(const ipc::Message& message, std::vector<UniqueFd> files);
  void tell(ipc::Message::Kind kind) { send_packet(setup_.channel.get(), ipc::encode({kind})); }

  Setup& setup_;
  EventLoop loop_;
  SignalWatch signals_;  // The master's other signals stay blocked: it decides what they mean.
  std::unique_ptr<LogWriter> error_log_;
  Budget budget_;
  net::Endpoints endpoints_;
  Service service_;
  net::Connections connections_;
  net::Overload overload_;
  net::Acceptor acceptor_;
  std::optional<Watch> channel_watch_;
  Timer drain_deadline_;
  bool draining_ = false;
};

Worker::Worker(Setup& setup)
    : setup_(setup),
      signals_(loop_, {SIGTERM}, [this](int) { tell(ipc::Message::Kind::wants_to_leave); }),
      error_log_(start_error_log(setup)),
      budget_(divide_descriptors(setup)),
      endpoints_(setup.config, setup.bindings, setup.tls),
      service_(loop_, setup, budget_.cached_files),
      connections_(loop_, service_, setup.config.limits, endpoints_, service_.memory(),
                   service_.stats()),
      overload_(loop_, connections_, service_.memory(), budget_.connections),
      acceptor_(loop_, connections_, overload_, endpoints_, std::move(setup.listeners),
                std::move(setup.inboxes)),
      drain_deadline_(loop_.timers(), [this] {
        log::warn("drain_timeout has passed; closing {} connections", connections_.size());
        loop_.stop();
      }) {
  channel_watch_.emplace(loop_, setup.channel.get(), [this] { read_messages(); });
  loop_.set_after_poll([this] { after_poll(); });
}

void Worker::run(const std::string& confinement) {
  int status = 0;
  try {
    send_packet(setup_.channel.get(), ipc::encode({ipc::Message::Kind::ready, {confinement}}));
    loop_.run();
  } catch (const std::exception& error) {
    log::error("the worker cannot go on: {}", error.what());
    status = 1;
  }
  service_.stats().turns.set(ipc::WorkerStats::exiting);
  connections_.close_all(status == 0 ? ipc::CloseReason::drain_timeout
                                     : ipc::CloseReason::system_error);
  service_.close_access_log();
  error_log_.reset();
  ::_exit(status);
}

void Worker::after_poll() {
  connections_.run_batch();
  if (service_.take_descriptor_shortage()) overload_.free_descriptors();
  overload_.keep_to_memory_budget();
  service_.stats().open_connections.set(connections_.size());
  service_.stats().turns.set(loop_.turn_number());
  service_.publish_stats();
  if (error_log_) service_.stats()[ipc::Total::lost_log_lines].add(error_log_->take_lost_count());
  if (draining_ && connections_.size() == 0) loop_.stop();
}

void Worker::read_messages() {
  Packet packet;
  const Transfer result = receive_packet(setup_.channel.get(), packet);
  if (result == Transfer::closed) {
    log::warn("the master is gone; finishing the responses under way");
    channel_watch_.reset();
    stop();
  } else if (const auto message = ipc::decode(packet.bytes)) {
    handle(*message, std::move(packet.fds));
  }
}

void Worker::handle(const ipc::Message& message, std::vector<UniqueFd> fds) {
  if (message.kind == ipc::Message::Kind::serve) acceptor_.start();
  if (message.kind == ipc::Message::Kind::stop) stop();

  if (message.kind == ipc::Message::Kind::unready) service_.become_unready();
  if (message.kind == ipc::Message::Kind::retire) {
    retire(message, std::move(fds));
  } else if (message.kind == ipc::Message::Kind::reopen) {
    reopen(message, std::move(fds));
  }
}

void Worker::retire(const ipc::Message& message, std::vector<UniqueFd> inboxes) {
  std::vector<SocketAddress> still_served;
  for (const std::string& text : message.items) still_served.push_back(resolve_address(text).at(0));
  connections_.hand_over(std::move(inboxes), std::move(still_served));
  start_draining(true);
  tell(ipc::Message::Kind::retired);
  service_.free_caches();
}

void Worker::stop() {
  service_.become_unready();
  connections_.wind_down();
  start_draining(false);
}

void Worker::start_draining(bool has_successors) {
  if (std::exchange(draining_, true)) return;
  acceptor_.close(has_successors);
  drain_deadline_.start(setup_.config.limits.drain_timeout);
}

void Worker::reopen(const ipc::Message& message, std::vector<UniqueFd> files) {
  for (std::size_t i = 0; i < std::min(files.size(), message.items.size()); ++i) {
    if (message.items[i] == "access") {
      service_.switch_access_log(std::move(files[i]));
    } else if (error_log_) {
      error_log_->switch_to(std::move(files[i]));
    }
  }
  tell(ipc::Message::Kind::reopened);
}

}  // namespace

void run(Setup setup) {
  try {
    if (setup.user) become(*setup.user);
    limit_thread_memory();
    const std::string confinement = confine();
    Worker(setup).run(confinement);
  } catch (const std::exception& error) {
    send_packet(setup.channel.get(), ipc::encode({ipc::Message::Kind::failed, {error.what()}}));
  }
  ::_exit(1);
}

}  // namespace baton::worker
