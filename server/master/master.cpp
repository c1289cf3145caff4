#include "server/master/master.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/master/control.hpp"
#include "server/master/credential_watch.hpp"
#include "server/master/error_log.hpp"
#include "server/master/log_files.hpp"
#include "server/master/upgrade.hpp"
#include "server/master/workforce.hpp"
#include "server/version.hpp"

namespace baton::master {
namespace {

using Action = Supervisor::Action;

// `-s` clients wait under their verb until a change takes them on, and then under this name.
constexpr std::string_view change_under_way = "change";

void log_lines(std::string_view text) {
  while (!text.empty()) log::error("{}", take_until(text, '\n'));
}

/// Connects signals, commands and processes to the supervisor, and carries out its actions.
class Master : Pinned {
 public:
  explicit Master(const Invocation& invocation);
  void run();

 private:
  void on_signal(int signal);
  void on_command(const std::string& verb);
  void quit();
  bool is_stopping() const { return supervisor_.stopping() || workforce_.is_unready(); }
  void reap_children();
  void settle();
  void perform(const Action& action);
  /// Runs one step of a change, and fails the change if the step throws.
  void attempt(void (Master::*step)());

  void prepare();
  void commit();
  void succeed();
  void fail(const std::string& cause);
  void start_trial();
  void conclude_trial(int status);
  void close_listeners();
  void reopen_logs();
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
  Workforce workforce_;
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

Master::Master(const Invocation& invocation)
    : invocation_(invocation),
      signals_(loop_, {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD},
               [this](int signal) { on_signal(signal); }),
      tick_(loop_.timers(),
            [this] {
              supervisor_.tick(loop_.now());
              settle();
            }),
      workforce_(loop_, supervisor_, [this] { settle(); }),
      control_(loop_, [this](const std::string& verb) { on_command(verb); }),
      credentials_(loop_,
                   [this] {
                     if (!is_stopping()) supervisor_.request_reload();
                     settle();
                   }),
      shutdown_delay_(loop_.timers(),
                      [this] {
                        supervisor_.request_stop(loop_.now());
                        settle();
                      }),
      history_{.started = loop_.now()} {}

void Master::run() {
  if (const auto state = take_upgrade_state()) {
    restore(*state);
  } else {
    current_.listeners = Listeners::from_systemd();
    if (!invocation_.config_path.empty()) control_.listen(invocation_.config_path);
  }
  supervisor_.request_reload();
  settle();
  loop_.run();
  current_ = {};
  if (startup_error_) std::rethrow_exception(startup_error_);
  log::info("stopped");
  for (const char* verb : {"quit", "stop"}) control_.answer(verb, {true, "stopped"});
}

void Master::on_signal(int signal) {
  if (signal == SIGCHLD) return reap_children();
  if (signal == SIGHUP) return on_command("reload");
  if (signal == SIGUSR1) return on_command("reopen");
  if (signal == SIGUSR2) return on_command("upgrade");
  on_command(is_stopping() && signal != SIGQUIT ? "stop" : "quit");
}

void Master::on_command(const std::string& verb) {
  if (is_stopping() && (verb == "reload" || verb == "upgrade")) {
    control_.answer(verb, {false, Supervisor::stopping_cause});
  } else if (verb == "reload") {
    config_wanted_ = true;
    supervisor_.request_reload();
  } else if (verb == "upgrade") {
    supervisor_.request_upgrade();
  } else if (verb == "quit") {
    quit();
  } else if (verb == "stop") {
    supervisor_.request_stop_now(loop_.now());
  } else if (verb == "reopen") {
    reopen_logs();
  } else if (verb == is_serving_verb) {
    control_.answer(verb, {!is_stopping(), ""});
  } else if (verb == "status") {
    control_.answer(
        verb, {true, format_status(history_, supervisor_, workforce_.children(), loop_.now())});
  } else {
    control_.answer(verb, {false, fmt::format("baton {} does not know this verb", version)});
  }
  settle();
}

void Master::quit() {
  if (is_stopping()) return;
  const Duration delay = current_.config.limits.shutdown_delay;
  if (delay == 0s) return supervisor_.request_stop(loop_.now());
  log::info("stopping in {} ms; until then /readyz fails and serving goes on", delay.count());
  workforce_.become_unready();
  shutdown_delay_.start(delay);
}

/// As PID 1 we inherit orphans too.
void Master::reap_children() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (trial_ && pid == trial_->pid()) {
      conclude_trial(status);
    } else {
      workforce_.on_exit(pid, status);
    }
    settle();
  }
}

/// Follows every event, so that the supervisor never decides on actions that are still to be done.
void Master::settle() {
  while (const auto action = supervisor_.next_action()) perform(*action);
  if (!workforce_.is_reopening()) control_.answer("reopen", {true, "logs reopened"});
  if (supervisor_.stopping()) {
    for (const char* verb : {"reload", "upgrade"}) {
      control_.answer(verb, {false, Supervisor::stopping_cause});
    }
  }
  tick_.cancel();
  const TimePoint deadline = supervisor_.next_deadline();
  if (deadline != TimePoint::max()) tick_.start_at(deadline);
}

void Master::perform(const Action& action) {
  using Kind = Action::Kind;
  switch (action.kind) {
    case Kind::prepare:
      return attempt(&Master::prepare);
    case Kind::upgrade:
      return attempt(&Master::start_trial);
    case Kind::commit:
      return attempt(&Master::commit);
    case Kind::succeed:
      return succeed();
    case Kind::fail:
      return fail(action.text);
    case Kind::spawn: {
      const bool is_current =
          supervisor_.workers().at(action.worker).generation == supervisor_.generation();
      return workforce_.spawn(action.worker, is_current ? current_ : *pending_);
    }
    case Kind::serve:
      return workforce_.send(action.worker, worker::Message::Kind::serve);
    case Kind::retire:
      return workforce_.retire(action.worker, current_);
    case Kind::stop:
      return workforce_.send(action.worker, worker::Message::Kind::stop);
    case Kind::kill:
      return workforce_.kill(action.worker);
    case Kind::report:
      if (action.worker == 0) return log::error("{}", action.text);
      return log::error("worker {} {}", workforce_.children().at(action.worker)->pid(),
                        action.text);
    case Kind::close_listeners:
      return close_listeners();
    case Kind::exit:
      return loop_.stop();
  }
}

void Master::attempt(void (Master::*step)()) {
  try {
    (this->*step)();
  } catch (const std::exception& error) {
    if (supervisor_.generation() == 0) startup_error_ = std::current_exception();
    supervisor_.change_failed(error.what(), loop_.now());
  }
}

void Master::prepare() {
  control_.rename("reload", change_under_way);
  if (supervisor_.generation() > 0) {
    const auto now = std::chrono::floor<std::chrono::microseconds>(loop_.now().time_since_epoch());
    ::sd_notify(0, fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()).c_str());
  }
  const bool reads_config = std::exchange(config_wanted_, false);
  if (!reads_config) change_name_ = "credential update";
  pending_ =
      current_.prepare_next(reads_config ? invocation_.read_config() : current_.running_config());
  pending_->write_pid_file(current_);
  supervisor_.prepared(pending_->plan(), steady_now());
}

void Master::commit() {
  pending_->listeners.start();
  const std::vector<std::string> known = current_.listeners.announcements();
  current_ = std::move(*pending_);
  pending_.reset();
  adopt_current();
  for (const std::string& line : current_.listeners.announcements()) {
    if (std::find(known.begin(), known.end(), line) != known.end()) continue;
    error_log_.print_to_stderr(fmt::format("baton: {}\n", line));
  }
  supervisor_.committed(loop_.now());
}

/// Puts the master's own parts of the current generation into effect.
void Master::adopt_current() {
  use_error_log();
  credentials_.watch(current_.config.credential_files);
  rotate_ticket_keys();
  auto& expiries = workforce_.metrics().certificate_expiries;
  expiries.clear();
  if (!current_.tls) return;
  for (const std::string& warning : current_.tls->warnings()) log::warn("{}", warning);
  for (std::size_t i = 0; i < current_.config.sites.size(); ++i) {
    const config::Site& site = current_.config.sites[i];
    if (!site.tls) continue;
    expiries[{site.name(), site.tls->certificate.path}] =
        current_.tls->certificate_of(i)->not_after();
  }
}

void Master::rotate_ticket_keys() {
  ticket_rotation_.start_at(current_.ticket_keys().rotate_if_due(loop_.now()));
}

void Master::succeed() {
  const std::string outcome = fmt::format(
      "{} done: baton {}, generation {}, {} worker{}", change_name_, version,
      supervisor_.generation(), current_.worker_count, current_.worker_count == 1 ? "" : "s");
  log::info("{}", outcome);
  has_just_switched_ = false;
  if (change_name_ != "start") {
    history_.record("ok", loop_.now());
    ++workforce_.metrics().reloads;
  }
  change_name_ = "reload";
  ::sd_notify(0, "READY=1\nSTATUS=Serving");
  control_.answer(change_under_way, {true, outcome});
}

void Master::fail(const std::string& cause) {
  pending_.reset();
  trial_.reset();
  const std::string outcome =
      fmt::format("{} failed: {}{}", change_name_, cause,
                  std::exchange(has_just_switched_, false)
                      ? "\nthe master runs the new binary, and the old workers serve on"
                      : "");
  control_.answer(change_under_way, {false, outcome});
  if (supervisor_.generation() == 0) {
    if (!startup_error_ && cause != Supervisor::stopping_cause) {
      startup_error_ = std::make_exception_ptr(std::runtime_error(cause));
    }
    return;
  }
  log_lines(outcome);
  ++workforce_.metrics().failed_reloads;
  history_.record("failed: " + cause, loop_.now());
  change_name_ = "reload";
  // systemd waits for this after a failed reload too.
  if (!supervisor_.stopping()) ::sd_notify(0, "READY=1\nSTATUS=Serving; the last reload failed");
}

void Master::start_trial() {
  change_name_ = "upgrade";
  control_.rename("upgrade", change_under_way);
  trial_.emplace(loop_, invocation_, save());
}

void Master::conclude_trial(int status) {
  try {
    trial_->conclude(status);
    if (is_stopping()) throw std::runtime_error(Supervisor::stopping_cause);
    log::info("switching to {}", invocation_.binary);
    // The binary is still the one that they asked for, or the trial would have failed.
    control_.rename("upgrade", change_under_way);
    become_new_binary(invocation_, save());
  } catch (const std::runtime_error& error) {
    supervisor_.change_failed(error.what(), loop_.now());
  }
}

void Master::close_listeners() {
  if (supervisor_.generation() == 0) return;
  log::info("stopping: finishing the responses under way");
  ::sd_notify(0, "STOPPING=1");
  current_.listeners = {};
  // From here on old workers keep their connections, and none can be left behind in an inbox.
  for (const Generation::Inbox& inbox : current_.inboxes)
    ::shutdown(inbox.read_end->get(), SHUT_RD);
}

void Master::reopen_logs() {
  std::map<std::string, SharedFd> opened;
  const auto open = [&](const std::string& path) {
    const auto [entry, is_new] = opened.try_emplace(path);
    try {
      if (is_new) entry->second = open_log(path);
    } catch (const std::runtime_error& error) {
      log::error("{}; the old file stays in use", error.what());
      control_.answer("reopen", {false, error.what()});
    }
    return entry->second;
  };
  for (Generation* generation : {&current_, pending_ ? &*pending_ : nullptr}) {
    if (generation == nullptr || generation->worker_count == 0) continue;
    if (SharedFd file = open(generation->config.log.access)) generation->access_log = file;
    if (SharedFd file = open(generation->config.log.error)) generation->error_log = file;
  }
  if (supervisor_.generation() > 0) use_error_log();
  workforce_.reopen_logs(open);
}

StateWriter Master::save() const {
  StateWriter state;
  current_.save(state);
  workforce_.save(state);
  control_.save(state);
  history_.save(state);
  return state;
}

void Master::restore(const std::string& bytes) {
  StateReader state(bytes, true);
  current_ = Generation::restore(state);
  if (!current_.config.pid_file.empty()) {
    current_.pid_file = std::make_shared<OwnedPath>(current_.config.pid_file);
  }
  workforce_.restore(state, current_);
  adopt_current();
  control_.restore(state);
  history_.restore(state);
  has_just_switched_ = true;
  change_name_ = "upgrade";
  // The signal for a child that ended just before the exec may have been read already.
  loop_.post([this] { reap_children(); });
}

}  // namespace

void run(const Invocation& invocation) {
  fill_standard_descriptors();
  raise_descriptor_limit();
  // Failed writes are handled where they happen.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // If it was inherited as ignored, the kernel would reap our workers without telling us.
  std::signal(SIGCHLD, SIG_DFL);
  Master(invocation).run();
}

}  // namespace baton::master
