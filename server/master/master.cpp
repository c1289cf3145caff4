#include "server/master/master.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include <csignal>

#include "core/resources.hpp"
#include "server/master/log_files.hpp"
#include "server/version.hpp"

namespace baton::master {

Master::Master(const Invocation& invocation)
    : invocation_(invocation),
      signals_(loop_, {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD},
               [this](int signal) { on_signal(signal); }),
      tick_(loop_.timers(),
            [this] {
              supervisor_.tick(loop_.now());
              settle();
            }),
      workers_(loop_, supervisor_, [this] { settle(); }),
      control_(loop_, [this](std::string_view verb) { on_command(verb); }),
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
  for (const std::string_view verb : {verbs::quit, verbs::stop})
    control_.answer(verb, {true, "stopped"});
}

void Master::on_signal(int signal) {
  if (signal == SIGCHLD) return reap_children();
  if (signal == SIGHUP) return on_command(verbs::reload);
  if (signal == SIGUSR1) return on_command(verbs::reopen);
  if (signal == SIGUSR2) return on_command(verbs::upgrade);
  on_command(is_stopping() && signal != SIGQUIT ? verbs::stop : verbs::quit);
}

void Master::on_command(std::string_view verb) {
  if (is_stopping() && (verb == verbs::reload || verb == verbs::upgrade)) {
    control_.answer(verb, {false, Supervisor::stopping_cause});
  } else if (verb == verbs::reload) {
    config_wanted_ = true;
    supervisor_.request_reload();
  } else if (verb == verbs::upgrade) {
    supervisor_.request_upgrade();
  } else if (verb == verbs::quit) {
    quit();
  } else if (verb == verbs::stop) {
    supervisor_.request_stop_now(loop_.now());
  } else if (verb == verbs::reopen) {
    reopen_logs();
  } else if (verb == verbs::is_serving) {
    control_.answer(verb, {!is_stopping(), ""});
  } else if (verb == verbs::status) {
    control_.answer(verb,
                    {true, format_status(history_, supervisor_, workers_.children(), loop_.now())});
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
  workers_.become_unready();
  shutdown_delay_.start(delay);
}

/// As PID 1 we inherit orphans too.
void Master::reap_children() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (trial_ && pid == trial_->pid()) {
      conclude_trial(status);
    } else {
      workers_.on_exit(pid, status);
    }
    settle();
  }
}

/// Follows every event, so that the supervisor never decides on actions that are still to be done.
void Master::settle() {
  while (const auto action = supervisor_.next_action()) perform(*action);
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
      return workers_.spawn(action.worker, is_current ? current_ : *pending_);
    }
    case Kind::serve:
      return workers_.send(action.worker, ipc::Message::Kind::serve);
    case Kind::retire:
      return workers_.retire(action.worker, current_);
    case Kind::stop:
      return workers_.send(action.worker, ipc::Message::Kind::stop);
    case Kind::kill:
      return workers_.kill(action.worker);
    case Kind::report:
      if (action.worker == 0) return log::error("{}", action.text);
      return log::error("worker {} {}", workers_.children().at(action.worker)->pid(), action.text);
    case Kind::close_listeners:
      return close_listeners();
    case Kind::exit:
      return loop_.stop();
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
      control_.answer(verbs::reopen, {false, error.what()});
    }
    return entry->second;
  };
  for (Generation* generation : {&current_, pending_ ? &*pending_ : nullptr}) {
    if (generation == nullptr || generation->worker_count == 0) continue;
    if (SharedFd file = open(generation->config.log.access)) generation->access_log = file;
    if (SharedFd file = open(generation->config.log.error)) generation->error_log = file;
  }
  if (supervisor_.generation() > 0) use_error_log();
  workers_.reopen_logs(open);
}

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
