#include "server/master/master.hpp"

#include <sys/wait.h>

#include <csignal>

#include "core/resources.hpp"
#include "server/master/changes.hpp"
#include "server/version.hpp"

namespace baton::master {
namespace {

// The package's unit sends these in place of TERM, as its RestartKillSignal and its KillSignal.
const int restart_signal = SIGRTMIN;
const int brief_quit_signal = SIGRTMIN + 1;
// The drain is short because a shutdown of the machine waits for it. nginx's unit allows the same.
constexpr Duration brief_drain_time = 5s;

/// Connects signals, commands and processes to the supervisor, and has its actions carried out.
class Master : Pinned {
 public:
  explicit Master(const Invocation& invocation);
  void run();
  Record rehearse(const std::string& state) { return changes_.rehearse(state); }
  bool has_started() const { return is_upgraded_ || supervisor_.generation() > 0; }

 private:
  void on_signal(int signal);
  void on_command(std::string_view verb);
  void quit();
  void quit_briefly();
  void leave_for_restart();
  bool is_stopping() const { return supervisor_.stopping() || workers_.is_stopping(); }
  void reap_children();
  void settle();

  const Invocation& invocation_;
  EventLoop loop_;
  SignalWatch signals_;
  Supervisor supervisor_;
  Timer tick_;
  WorkerPool workers_;
  ControlServer control_;
  Changes changes_;
  Timer shutdown_delay_;
  Timer drain_limit_;
  bool is_upgraded_ = false;
  bool is_restarting_ = false;
};

Master::Master(const Invocation& invocation)
    : invocation_(invocation),
      signals_(loop_,
               {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD, restart_signal,
                brief_quit_signal},
               [this](int signal) { on_signal(signal); }),
      tick_(loop_.timers(),
            [this] {
              supervisor_.tick(loop_.now());
              settle();
            }),
      workers_(loop_, supervisor_, [this] { settle(); }),
      control_(loop_, [this](std::string_view verb) { on_command(verb); }),
      changes_(loop_, invocation, supervisor_, workers_, control_),
      shutdown_delay_(loop_.timers(),
                      [this] {
                        supervisor_.request_stop(loop_.now());
                        settle();
                      }),
      drain_limit_(loop_.timers(), [this] {
        log::warn("the service is stopping; cutting the responses that are still under way");
        on_command(verbs::stop);
      }) {}

void Master::run() {
  if (const auto state = take_upgrade_state()) {
    is_upgraded_ = true;
    changes_.restore(*state);
    // The signal for a child that ended just before the exec may have been read already.
    loop_.post([this] { reap_children(); });
  } else {
    changes_.take_sockets_from_systemd();
    if (!invocation_.config_path.empty()) control_.listen(invocation_.config_path);
    supervisor_.request_reload();
  }
  settle();
  loop_.run();
  if (is_restarting_) {
    log::info("restarting: the workers serve until the next master is ready");
    return changes_.leave_for_restart();
  }
  changes_.finish();
  log::info("stopped");
  for (const std::string_view verb : {verbs::quit, verbs::stop})
    control_.answer(verb, {true, "stopped"});
}

void Master::on_signal(int signal) {
  if (signal == SIGCHLD) return reap_children();
  if (signal == restart_signal) return leave_for_restart();
  if (signal == brief_quit_signal) return quit_briefly();
  if (signal == SIGHUP) return on_command(verbs::reload);
  if (signal == SIGUSR1) return on_command(verbs::reopen);
  if (signal == SIGUSR2) return on_command(verbs::upgrade);
  on_command(is_stopping() && signal != SIGQUIT ? verbs::stop : verbs::quit);
}

void Master::on_command(std::string_view verb) {
  if (is_stopping() && (verb == verbs::reload || verb == verbs::upgrade)) {
    control_.answer(verb, {false, Supervisor::stopping_cause});
  } else if (verb == verbs::reload) {
    supervisor_.request_reload();
  } else if (verb == verbs::upgrade) {
    supervisor_.request_upgrade();
  } else if (verb == verbs::quit) {
    quit();
  } else if (verb == verbs::stop) {
    supervisor_.request_stop_now(loop_.now());
  } else if (verb == verbs::reopen) {
    changes_.reopen_logs();
  } else if (verb == verbs::renew) {
    control_.answer(verb, {true, changes_.renew()});
  } else if (verb == verbs::is_serving) {
    control_.answer(verb, {!is_stopping(), ""});
  } else if (verb == verbs::status) {
    control_.answer(verb, {true, changes_.status()});
  } else {
    control_.answer(verb, {false, fmt::format("baton {} does not know this verb", version)});
  }
  settle();
}

void Master::quit() {
  if (is_stopping()) return;
  const Duration delay = changes_.current().config.limits.shutdown_delay;
  if (delay == 0s) return supervisor_.request_stop(loop_.now());
  log::info("stopping in {} ms; until then /readyz fails and serving goes on", delay.count());
  workers_.announce_stop();
  shutdown_delay_.start(delay);
}

void Master::quit_briefly() {
  drain_limit_.start(changes_.current().config.limits.shutdown_delay + brief_drain_time);
  on_command(verbs::quit);
}

/// systemd starts the next master only once this one has exited, so there is no draining here.
void Master::leave_for_restart() {
  is_restarting_ = true;
  loop_.stop();
}

/// As PID 1 we inherit orphans too.
void Master::reap_children() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (changes_.is_trial(pid)) {
      changes_.conclude_trial(status);
    } else {
      workers_.on_exit(pid, status, changes_.current());
    }
    settle();
  }
}

/// Carries out the supervisor's actions. It runs after every event, so none is left for the next.
void Master::settle() {
  while (const auto action = supervisor_.next_action()) changes_.perform(*action);
  if (!workers_.is_reopening()) control_.answer(verbs::reopen, {true, "logs reopened"});
  if (supervisor_.stopping()) {
    for (const std::string_view verb : {verbs::reload, verbs::upgrade}) {
      control_.answer(verb, {false, Supervisor::stopping_cause});
    }
  }
  tick_.cancel();
  const TimePoint deadline = supervisor_.next_deadline();
  if (deadline != TimePoint::max()) tick_.start_at(deadline);
}

}  // namespace

void run(const Invocation& invocation) {
  fill_standard_descriptors();
  raise_descriptor_limit();
  // Failed writes are handled where they happen.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // If SIGCHLD was inherited as ignored, the kernel would reap our workers without telling us.
  std::signal(SIGCHLD, SIG_DFL);
  Master master(invocation);
  try {
    master.run();
  } catch (const std::exception& error) {
    if (master.has_started()) throw Crash(error.what());
    throw;
  }
}

bool run_if_on_trial(Invocation invocation) {
  return answer_trial([&](const std::string& state) {
    // With no arguments at all, `-t` would mean the installed config, which the server does not
    // use.
    Record(state).field("config path", invocation.config_path);
    return Master(invocation).rehearse(state);
  });
}

}  // namespace baton::master
