#include "server/master/changes.hpp"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>

#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/master/greeting.hpp"
#include "server/master/log_files.hpp"
#include "server/version.hpp"

namespace baton::master {
namespace {

// `-s` clients wait under their verb until a change takes them on, and then under this name.
constexpr std::string_view change_under_way = "change";
// The master waits this long for each line that it logs. So, unless the log has stalled, a line is
// in the file before `-s` gets its answer, and before a fork or an exec.
constexpr Duration log_patience = 200ms;
constexpr Duration udp_retry_interval = 200ms;
constexpr std::size_t max_announced_bytes = 1024 * 1024;

void log_lines(std::string_view text) {
  while (!text.empty()) log::error("{}", take_until(text, '\n'));
}

ipc::Message as_message(const ipc::CertificateNews& news) {
  return {ipc::Message::Kind::certificate, Record::of(news).bytes()};
}

}  // namespace

Changes::Changes(EventLoop& loop, const Invocation& invocation, Supervisor& supervisor,
                 WorkerPool& workers, ControlServer& control)
    : loop_(loop),
      invocation_(invocation),
      supervisor_(supervisor),
      workers_(workers),
      control_(control),
      error_log_(log_patience),
      announcements_(share(duplicate(STDERR_FILENO)), max_announced_bytes),
      credential_watch_(loop, disk_,
                        [this](const auto& paths) { return apply_credentials(paths); }),
      root_watch_(loop, disk_, [this](bool is_lost) { workers_.set_has_lost_all_roots(is_lost); }),
      acme_(loop, disk_, credentials_,
            {[this](const std::string& path) { apply_credentials({path}); },
             [this](const ipc::CertificateNews& news) { workers_.send_to_all(as_message(news)); }}),
      ticket_rotation_(loop.timers(), [this] { rotate_ticket_keys(); }),
      udp_retry_(loop.timers(), [this] { retry_udp(); }),
      history_{.started = loop.now()} {
  error_log_.use({.error = "stderr", .level = log::Level::info}, share(duplicate(STDERR_FILENO)));
  workers.start_connector = [this](Child& child, int channel) {
    child.start_connector(current_, supervisor_.generation(), channel);
  };
  workers.describe_health = [this] {
    return render_health(current_.config, credentials_, root_watch_.faults(), acme_.states());
  };
  workers.on_certificate_message = [this](const ipc::Message& message) {
    const bool is_request = message.kind == ipc::Message::Kind::wants_certificate;
    if (!is_request) acme_.note_challenge(message.text);
    const auto news = is_request ? acme_.ask(message.text) : std::nullopt;
    return news ? std::optional(as_message(*news)) : std::nullopt;
  };
}

void Changes::take_sockets_from_systemd() {
  fd_store::PassedSockets passed = fd_store::take_sockets();
  current_.quic.inherit(std::move(passed.of_quic));
  current_.listeners = Listeners::from_systemd(std::move(passed));
}

std::string Changes::renew() {
  return fmt::format("trying {} again", count_of(acme_.retry_failed(), "failed order"));
}

std::string Changes::status() const {
  return format_status(history_, root_watch_.faults(), acme_.states(), supervisor_,
                       workers_.children(), loop_.now());
}

void Changes::perform(const Supervisor::Action& action) {
  using Kind = Supervisor::Action::Kind;
  switch (action.kind) {
    case Kind::prepare:
      return attempt([this] { prepare(); });
    case Kind::upgrade:
      return attempt([this] { start_trial(); });
    case Kind::commit:
      return attempt([this] { commit(); });
    case Kind::succeed:
      return succeed();
    case Kind::fail:
      return fail(action.text);
    case Kind::spawn:
      return spawn(action.worker);
    case Kind::offer:
      return workers_.offer(action.worker, pending_.value());
    case Kind::switch_over:
      workers_.steer(current_);
      return workers_.switch_over(action.worker, current_);
    case Kind::discard:
      return workers_.send(action.worker, ipc::Message::Kind::discard);
    case Kind::serve:
      workers_.steer(current_);
      return workers_.send(action.worker, ipc::Message::Kind::serve);
    case Kind::retire:
      workers_.steer(current_);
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

/// A step that throws fails the change.
void Changes::attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    if (supervisor_.generation() == 0) startup_error_ = std::current_exception();
    supervisor_.change_failed(error.what(), loop_.now());
  }
}

LoadedConfig Changes::load() {
  if (auto loaded = std::exchange(loaded_on_trial_, std::nullopt)) return std::move(*loaded);
  const bool is_start = supervisor_.generation() == 0;
  return load_config(invocation_.read_config(), disk_, credentials_,
                     {.default_listen = current_.listeners.systemd_addresses(),
                      .running = is_start ? nullptr : &current_,
                      .may_lack_roots = is_start});
}

void Changes::prepare() {
  // A trial may have read the config before the edit that `-s reload` clients are waiting for.
  if (!loaded_on_trial_) control_.rename(verbs::reload, change_under_way);
  if (supervisor_.generation() > 0) {
    const auto now = std::chrono::floor<std::chrono::microseconds>(loop_.now().time_since_epoch());
    ::sd_notify(0, fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()).c_str());
  }
  Generation& next = pending_.emplace(current_.prepare_next(load()));
  for (const SocketAddress& address : next.quic.waiting()) {
    next.warnings.push_back(
        fmt::format("UDP {} is in use, perhaps by old workers; HTTP/3 starts there once it is free",
                    address.text()));
  }
  next.open_acme_storage();
  if (next.acme_storage) acme::share_certificates(next.config, *next.acme_storage, credentials_);
  // Before the start there is no worker to tell, and no log to write to.
  if (supervisor_.generation() > 0) publish_credentials();
  return_free_memory();
  supervisor_.prepared(
      {.worker_count = next.worker_count,
       .drain_timeout = next.config.limits.drain_timeout,
       .needs_new_workers = workers_run_old_binary_ || !next.suits_workers_of(current_)},
      steady_now());
}

void Changes::spawn(WorkerId id) {
  const bool is_current = supervisor_.workers().at(id).generation == supervisor_.generation();
  workers_.spawn(id, is_current ? current_ : pending_.value(), credentials_.all());
}

void Changes::commit() {
  Generation& next = pending_.value();
  next.listeners.start();
  // This is the last step that can fail, so a failed change never removes the live file.
  next.write_pid_file(current_);
  const std::vector<std::string> known = current_.announcements();
  current_.quic.forget_all_but(next.quic);
  current_ = std::move(next);
  pending_.reset();
  current_.listeners.store();
  workers_run_old_binary_ = false;
  credentials_.keep_only(current_.config);
  adopt_current();
  workers_.log_confinement();
  for (const std::string& warning : current_.warnings) log::warn("{}", warning);
  for (const std::string& warning : credentials_.check_certificates(current_.config)) {
    log::warn("{}", warning);
  }
  acme_.use(current_.config, current_.acme_storage, find_acme_user(current_.config));
  announce(known);
  supervisor_.committed(steady_now());
}

/// Scripts wait for the lines with the addresses, so those come last.
void Changes::announce(const std::vector<std::string>& known) {
  std::vector<std::string> lines;
  if (known.empty() && invocation_.config_path.empty()) {
    lines = greeting(invocation_.flags, current_.listeners.bindings());
  }
  for (const std::string& line : current_.announcements()) {
    if (std::find(known.begin(), known.end(), line) == known.end()) lines.push_back(line);
  }
  for (const std::string& line : lines) {
    announcements_.write(fmt::format("baton: {}\n", line), log_patience);
  }
}

/// Puts the master's own parts of the current generation into effect.
void Changes::adopt_current() {
  error_log_.use(current_.config.log, current_.logs["error"]);
  rotate_ticket_keys();
  udp_retry_.start(udp_retry_interval);
  credential_watch_.watch(credentials_.versions());
  root_watch_.watch(current_.config, current_.user, current_.root_faults);
  publish_credentials();
}

void Changes::rotate_ticket_keys() {
  ticket_rotation_.start_at(current_.ticket_keys().rotate_if_due(loop_.now()));
}

void Changes::retry_udp() try {
  if (current_.quic.waiting().empty()) return;
  udp_retry_.start(udp_retry_interval);
  const std::vector<std::string> known = current_.announcements();
  if (pending_ || trial_ || !current_.quic.bind_waiting()) return;
  workers_.send_udp_sockets(current_);
  announce(known);
} catch (const std::runtime_error& error) {
  udp_retry_.cancel();
  log::error("{}", error.what());
}

void Changes::succeed() {
  std::string outcome =
      fmt::format("{} done: baton {}, generation {}, {}", name_, version, supervisor_.generation(),
                  count_of(current_.worker_count, "worker"));
  log::info("{}", outcome);
  // After a restart, this tells the last master's workers that ours have taken over.
  if (name_ == "start") fd_store::remove(fd_store::channels);
  if (std::exchange(name_, "reload") != "start") {
    history_.record("ok", loop_.now());
    ++workers_.metrics().reloads;
  }
  // The faults have been logged, but whoever asked may have expected the reload to mend them.
  for (const std::string& fault : credentials_.faults()) outcome += "\nwarning: " + fault;
  for (const std::string& warning : current_.warnings) outcome += "\nwarning: " + warning;
  for (const auto& [root, fault] : root_watch_.faults()) outcome += "\nwarning: " + fault;
  return_free_memory();
  ::sd_notify(0, "READY=1\nSTATUS=Serving");
  control_.answer(change_under_way, {true, outcome});
}

void Changes::fail(const std::string& cause) {
  pending_.reset();
  trial_.reset();
  const std::string outcome = fmt::format(
      "{} failed: {}{}", std::exchange(name_, "reload"), cause,
      workers_run_old_binary_ ? "\nthe master runs the new binary, and the old workers serve on"
                              : "");
  control_.answer(change_under_way, {false, outcome});
  if (supervisor_.generation() == 0) {
    if (!startup_error_ && cause != Supervisor::stopping_cause) {
      startup_error_ = std::make_exception_ptr(std::runtime_error(cause));
    }
    return;
  }
  log_lines(outcome);
  // The credentials that are in use have been read anew, and apply whatever the config's fate.
  credentials_.keep_only(current_.config);
  credential_watch_.watch(credentials_.versions());
  publish_credentials();
  ++workers_.metrics().failed_reloads;
  history_.record("failed: " + cause, loop_.now());
  // systemd waits for READY after a failed reload too.
  if (!supervisor_.stopping()) ::sd_notify(0, "READY=1\nSTATUS=Serving; the last reload failed");
}

std::vector<std::string> Changes::apply_credentials(const std::set<std::string>& paths) {
  std::vector<std::string> unread = credentials_.refresh(paths);
  const Credentials::News news = publish_credentials();
  if (news.changed.empty() && news.faults.empty()) return unread;
  for (const std::string& warning :
       credentials_.check_certificates(current_.config, &news.changed)) {
    log::warn("{}", warning);
  }
  return unread;
}

Credentials::News Changes::publish_credentials() {
  Credentials::News news = credentials_.take_news();
  // The first workers get their credentials when they start.
  if (supervisor_.generation() > 0) workers_.send_credentials(news.changed);
  for (const std::string& path : news.applied) log::info("applied the change to {}", path);
  for (const std::string& fault : news.faults) log::error("{}", fault);
  for (const std::string& warning : news.warnings) log::warn("{}", warning);
  workers_.metrics().credential_updates += news.applied.size();
  return news;
}

void Changes::reopen_logs() {
  std::map<std::string, SharedFd> opened;
  const auto open = [&](const std::string& target) {
    const auto [entry, is_new] = opened.try_emplace(target);
    try {
      if (is_new) entry->second = open_log(target);
    } catch (const std::runtime_error& error) {
      log::error("{}; the old file stays in use", error.what());
      control_.answer(verbs::reopen, {false, error.what()});
    }
    return entry->second;
  };
  for (Generation* generation : {&current_, pending_ ? &*pending_ : nullptr}) {
    if (generation == nullptr || generation->worker_count == 0) continue;
    for (const auto& [name, target] : config::logs_of(generation->config)) {
      if (SharedFd file = open(target)) generation->logs[name] = file;
    }
  }
  if (supervisor_.generation() > 0) error_log_.use(current_.config.log, current_.logs["error"]);
  workers_.reopen_logs(open);
}

void Changes::close_listeners() {
  if (supervisor_.generation() == 0) return;
  log::info("stopping: finishing the responses under way");
  ::sd_notify(0, "STOPPING=1");
  acme_.stop();
  current_.listeners = {};
  std::exchange(current_.quic, {}).forget_all_but({});
  fd_store::remove(fd_store::listeners);
  // From here on old workers keep their connections, and none can be left behind in an inbox.
  for (const Generation::Inbox& inbox : current_.inboxes) {
    ::shutdown(inbox.read_end->get(), SHUT_RD);
  }
}

void Changes::leave_for_restart() {
  acme_.stop();
  current_.listeners.release_files();
  // Before our first commit, it is still the last master's workers that serve.
  if (supervisor_.generation() > 0) workers_.leave_for_restart();
}

void Changes::finish() {
  current_ = {};
  if (startup_error_) std::rethrow_exception(startup_error_);
}

void Changes::start_trial() {
  name_ = "upgrade";
  control_.rename(verbs::upgrade, change_under_way);
  Record state;
  describe(state);
  trial_.emplace(loop_, invocation_, state);
}

void Changes::conclude_trial(int status) {
  attempt([&] {
    std::string findings = trial_.value().conclude(status);
    if (supervisor_.stopping() || workers_.is_stopping()) {
      throw std::runtime_error(Supervisor::stopping_cause);
    }
    // exec waits for every thread to end, and FUSE lets none end while it waits for an answer.
    if (const auto path = disk_.stuck_path()) {
      throw std::runtime_error(*path + " is on a disk that does not answer; unmount it first");
    }
    log::info("switching to {}", invocation_.binary);
    Record state;
    describe(state);
    bool wants_reload = supervisor_.reload_wanted();
    bool wants_upgrade = supervisor_.upgrade_wanted();
    state.field("trial", findings);
    state.flag("reload wanted", wants_reload).flag("upgrade wanted", wants_upgrade);
    become_new_binary(invocation_, state);
  });
}

void Changes::describe(Record& state) {
  std::string config_path = invocation_.config_path;
  RootFaults faults = root_watch_.faults();
  state.field("config path", config_path).field("generation", current_);
  state.field("credentials", credentials_).entries("missing root", faults, "path", "fault");
  state.part("workers", [&](Record& part) { workers_.describe(part, current_); });
  state.field("control", control_).field("history", history_);
  if (state.is_reading()) current_.root_faults = std::move(faults);
}

Record Changes::rehearse(const std::string& bytes) {
  Record state(bytes, Record::Descriptors::absent);
  describe(state);
  Generation next = current_.prepare_next(load());
  Record findings;
  findings.field<LoadedConfig>("loaded", next).field("credentials", credentials_);
  try_worker(std::move(next), credentials_.all());
  return findings;
}

void Changes::restore(const std::string& bytes) {
  Record state(bytes, Record::Descriptors::inherited);
  describe(state);
  if (!current_.config.pid_file.empty()) {
    current_.pid_file = std::make_shared<OwnedPath>(current_.config.pid_file);
  }
  adopt_current();
  state.part("trial", [&](Record& findings) {
    findings.field("loaded", loaded_on_trial_.emplace()).field("credentials", credentials_);
  });
  // The old workers go on asking for their tenants' certificates, also if the upgrade fails.
  if (std::ranges::any_of(current_.config.sites, &config::Site::has_tenant_certificates)) {
    try {
      current_.open_acme_storage();
      acme_.use(current_.config, current_.acme_storage, find_acme_user(current_.config));
    } catch (const std::runtime_error& error) {
      log::error("{}", error.what());
    }
  }
  workers_run_old_binary_ = true;
  name_ = "upgrade";
  supervisor_.request_reload();
  // Requests that came during the trial wait for the change that has just begun.
  if (state.has("reload wanted")) supervisor_.request_reload();
  if (state.has("upgrade wanted")) supervisor_.request_upgrade();
}

}  // namespace baton::master
