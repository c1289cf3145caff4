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

  void spawn(WorkerId id, const Generation& generation);
  void send(WorkerId id, ipc::Message::Kind kind) { children_.at(id)->send({kind}); }
  /// Points a worker at its successors in `generation`.
  void retire(WorkerId id, const Generation& generation);
  void kill(WorkerId id);
  /// For any process that has ended; one that is no worker is ignored.
  void on_exit(pid_t pid, int status);

  /// Gives each worker its log files afresh. `open` returns null for a file that it cannot open.
  void reopen_logs(const std::function<SharedFd(const std::string& path)>& open);
  bool is_reopening() const;

  /// Makes /readyz fail in all workers, those still to come too.
  void become_unready();
  /// Logs how the workers say that they are confined, unless that has been logged already.
  void log_confinement();
  bool is_unready() const { return unready_; }

  /// The figures of the master, and of the workers that are gone.
  Metrics& metrics() { return metrics_; }
  const Children& children() const { return children_; }

  void save(StateWriter& state) const;
  void restore(StateReader& state, const Generation& generation);

 private:
  Child::OnMessage listener_for(WorkerId id);
  void on_message(WorkerId id, const ipc::Message& message, const std::vector<UniqueFd>& fds);
  void send_metrics(int channel) const;
  void check_pulses();

  EventLoop& loop_;
  Supervisor& supervisor_;
  EventLoop::Callback after_message_;
  Children children_;
  Timer pulse_timer_;
  Metrics metrics_;
  bool unready_ = false;
  std::string confinement_;
  std::string logged_confinement_;
};

}  // namespace baton::master
