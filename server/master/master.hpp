#pragma once

#include <exception>
#include <optional>

#include "server/master/control.hpp"
#include "server/master/credential_watch.hpp"
#include "server/master/error_log.hpp"
#include "server/master/upgrade.hpp"
#include "server/master/worker_pool.hpp"

namespace baton::master {

/// Serves until it is told to stop. Throws if start-up fails.
void run(const Invocation& invocation);

/// Connects signals, commands and processes to the supervisor, and carries out its actions.
class Master : Pinned {
 public:
  explicit Master(const Invocation& invocation);
  void run();

 private:
  using Action = Supervisor::Action;

  void on_signal(int signal);
  void on_command(std::string_view verb);
  void quit();
  bool is_stopping() const { return supervisor_.stopping() || workers_.is_unready(); }
  void reap_children();
  void settle();
  void perform(const Action& action);
  void close_listeners();
  void reopen_logs();

  // master_changes.cpp: the steps of a start, reload or upgrade.
  /// Runs one step of a change, and fails the change if the step throws.
  void attempt(void (Master::*step)());

  void prepare();
  void commit();
  void succeed();
  void fail(const std::string& cause);
  void start_trial();
  void conclude_trial(int status);
  void adopt_current();
  void rotate_ticket_keys();
  void use_error_log() { error_log_.use(current_.error_log, current_.config.log.level); }

  StateWriter save() const;
  void restore(const std::string& bytes);

  const Invocation& invocation_;
  EventLoop loop_;
  SignalWatch signals_;
  ErrorLog error_log_{loop_};
  Supervisor supervisor_;
  Timer tick_;
  WorkerPool workers_;
  ControlServer control_;
  CredentialWatch credentials_;
  Timer shutdown_delay_;
  Timer ticket_rotation_{loop_.timers(), [this] { rotate_ticket_keys(); }};
  Generation current_;
  // Whether the next change reads the config file. One for new credentials alone does not.
  bool config_wanted_ = true;
  std::optional<Generation> pending_;
  std::optional<Trial> trial_;
  History history_;
  std::string_view change_name_ = "start";
  bool has_just_switched_ = false;
  std::exception_ptr startup_error_;
};

}  // namespace baton::master
