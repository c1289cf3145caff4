#pragma once

#include <exception>
#include <optional>

#include "server/master/acme/manager.hpp"
#include "server/master/control.hpp"
#include "server/master/credential_watch.hpp"
#include "server/master/root_watch.hpp"
#include "server/master/upgrade.hpp"
#include "server/master/worker_pool.hpp"
#include "server/observe/error_log.hpp"

namespace baton::master {

/// Owns what is served, and changes it: by the steps of a start, reload or upgrade that the
/// supervisor orders, and by itself when a credential or a root changes on disk.
class Changes : Pinned {
 public:
  /// All the arguments must outlive this.
  Changes(EventLoop& loop, const Invocation& invocation, Supervisor& supervisor,
          WorkerPool& workers, ControlServer& control);

  /// For a first start.
  void take_sockets_from_systemd();
  /// Takes over from the master that ran before an upgrade, and asks for the rest of it.
  void restore(const std::string& bytes);
  /// For a binary on trial: does all that an upgrade would, short of serving. Returns its findings.
  Record rehearse(const std::string& bytes);

  /// A step that fails tells the supervisor so.
  void perform(const Supervisor::Action& action);

  bool is_trial(pid_t pid) const { return trial_ && trial_->pid() == pid; }
  /// Given the trial's exit status, becomes the new binary or fails the upgrade.
  void conclude_trial(int status);

  const Generation& current() const { return current_; }
  /// The text of `baton -s status`.
  std::string status() const;
  /// Carries out `baton -s renew`, and returns its text.
  std::string renew();
  /// For the master and all workers. A log that cannot be opened keeps its old file.
  void reopen_logs();
  /// Leaves the sockets and the workers in service, for a master that is about to exit.
  void leave_for_restart();
  /// Closes all that the generation has open. Throws if the start has failed.
  void finish();

 private:
  void attempt(const std::function<void()>& step);
  void prepare();
  LoadedConfig load();
  void spawn(WorkerId id);
  void commit();
  void succeed();
  void fail(const std::string& cause);
  void close_listeners();
  void adopt_current();
  void announce(const std::vector<std::string>& known);
  void start_trial();
  void describe(Record& state);

  std::vector<std::string> apply_credentials(const std::set<std::string>& paths);
  Credentials::News publish_credentials();
  void rotate_ticket_keys();
  void retry_udp();

  EventLoop& loop_;
  const Invocation& invocation_;
  Supervisor& supervisor_;
  WorkerPool& workers_;
  ControlServer& control_;
  observe::ErrorLog error_log_;
  LogWriter announcements_;  // To stderr, wherever the error log goes.

  DiskGuard disk_;
  Credentials credentials_{disk_};
  CredentialWatch credential_watch_;
  RootWatch root_watch_;
  acme::Manager acme_;
  Timer ticket_rotation_;
  Timer udp_retry_;

  Generation current_;
  std::optional<Generation> pending_;
  std::optional<Trial> trial_;
  std::optional<LoadedConfig> loaded_on_trial_;  // What the first reload after an upgrade applies.
  bool workers_run_old_binary_ = false;
  History history_;
  std::string_view name_ = "start";  // Of the change under way.
  std::exception_ptr startup_error_;
};

}  // namespace baton::master
