#pragma once

#include <functional>
#include <string>

#include "server/master/metrics.hpp"
#include "server/master/status.hpp"

namespace baton::master {

/// The worker processes. It carries out what the supervisor decides for each of them, and tells
/// the supervisor what they do.
class WorkerPool : Pinned {
 public:
  /// `after_message` runs whenever the supervisor may have heard from a worker.
  WorkerPool(EventLoop& loop, Supervisor& supervisor, EventLoop::Callback after_message);

  // The supervisor's actions. A worker whose fork has failed since it decided them is left out.
  void spawn(WorkerId id, const Generation& generation, ipc::Credentials credentials);
  void send(WorkerId id, ipc::Message::Kind kind);
  void offer(WorkerId id, const Generation& generation);
  void switch_over(WorkerId id, const Generation& generation);
  /// Points a worker at its successors in `generation`.
  void retire(WorkerId id, const Generation& generation);
  void kill(WorkerId id);
  /// For when the generation that is served has got more of them.
  void send_udp_sockets(const Generation& current);
  /// Has the packets of QUIC follow the workers as they are now.
  void steer(const Generation& generation) const;
  /// Lets the workers serve on after we exit, until the next master is ready.
  void leave_for_restart();
  /// For any process that has ended; one that is no worker is ignored. `current` is the generation
  /// that is served.
  void on_exit(pid_t pid, int status, const Generation& current);

  /// Gives each worker its log files afresh. `open` returns null for a file that it cannot open.
  void reopen_logs(const std::function<SharedFd(const std::string& path)>& open);
  bool is_reopening() const;

  void send_credentials(ipc::Credentials changed);
  void send_to_all(const ipc::Message& message);

  // Each of these makes /readyz fail in all workers, those still to come too.
  void announce_stop();
  void set_has_lost_all_roots(bool has_lost_all);
  bool is_stopping() const { return is_stopping_; }

  /// Logs how the workers say that they are confined, unless that has been logged already.
  void log_confinement();

  /// Gives the result of render_health(), for every scrape.
  std::function<std::string()> describe_health;
  /// Calls Child::start_connector() with the generation that is current.
  std::function<void(Child&, int channel)> start_connector;
  /// Gets what a worker says about certificates, and may give an answer for it.
  std::function<std::optional<ipc::Message>(const ipc::Message&)> on_certificate_message;

  /// The figures of the master, and of the workers that are gone.
  Metrics& metrics() { return metrics_; }
  const Children& children() const { return children_; }

  /// `current` is the generation that the workers serve.
  void describe(Record& record, const Generation& current);

 private:
  Child::OnMessage listener_for(WorkerId id);
  void on_message(WorkerId id, const ipc::MessageReader::Received& received);
  ipc::Message readiness() const;
  void send_metrics(int channel) const;
  void check_pulses();

  EventLoop& loop_;
  Supervisor& supervisor_;
  EventLoop::Callback after_message_;
  Children children_;
  Timer pulse_timer_;
  Metrics metrics_;
  // The workers share one copy of an offer, for as long as any has yet to get it.
  std::weak_ptr<const std::string> offer_;
  std::uint64_t offered_change_ = 0;
  bool is_stopping_ = false;
  bool has_lost_all_roots_ = false;
  std::string confinement_;
  std::string logged_confinement_;
};

}  // namespace baton::master
