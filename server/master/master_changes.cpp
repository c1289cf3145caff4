#include <systemd/sd-daemon.h>

#include <algorithm>

#include "core/text.hpp"
#include "server/master/master.hpp"
#include "server/version.hpp"

namespace baton::master {
namespace {

// `-s` clients wait under their verb until a change takes them on, and then under this name.
constexpr std::string_view change_under_way = "change";

void log_lines(std::string_view text) {
  while (!text.empty()) log::error("{}", take_until(text, '\n'));
}

}  // namespace

void Master::attempt(void (Master::*step)()) {
  try {
    (this->*step)();
  } catch (const std::exception& error) {
    if (supervisor_.generation() == 0) startup_error_ = std::current_exception();
    supervisor_.change_failed(error.what(), loop_.now());
  }
}

void Master::prepare() {
  control_.rename(verbs::reload, change_under_way);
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
  workers_.log_confinement();
  for (const std::string& line : current_.listeners.announcements()) {
    if (std::find(known.begin(), known.end(), line) != known.end()) continue;
    error_log_.print_to_stderr(fmt::format("baton: {}\n", line));
  }
  supervisor_.committed(loop_.now());
}

/// Puts the master's own parts of the current generation into effect.
void Master::adopt_current() {
  use_error_log();
  for (const std::string& warning : current_.config.warnings) log::warn("{}", warning);
  credentials_.watch(current_.config.credential_files);
  rotate_ticket_keys();
  auto& expiries = workers_.metrics().certificate_expiries;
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
    ++workers_.metrics().reloads;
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
  ++workers_.metrics().failed_reloads;
  history_.record("failed: " + cause, loop_.now());
  change_name_ = "reload";
  // systemd waits for this after a failed reload too.
  if (!supervisor_.stopping()) ::sd_notify(0, "READY=1\nSTATUS=Serving; the last reload failed");
}

void Master::start_trial() {
  change_name_ = "upgrade";
  control_.rename(verbs::upgrade, change_under_way);
  trial_.emplace(loop_, invocation_, save());
}

void Master::conclude_trial(int status) {
  try {
    trial_->conclude(status);
    if (is_stopping()) throw std::runtime_error(Supervisor::stopping_cause);
    log::info("switching to {}", invocation_.binary);
    // The binary is still the one that they asked for, or the trial would have failed.
    control_.rename(verbs::upgrade, change_under_way);
    become_new_binary(invocation_, save());
  } catch (const std::runtime_error& error) {
    supervisor_.change_failed(error.what(), loop_.now());
  }
}

StateWriter Master::save() const {
  StateWriter state;
  current_.save(state);
  workers_.save(state);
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
  workers_.restore(state, current_);
  adopt_current();
  control_.restore(state);
  history_.restore(state);
  has_just_switched_ = true;
  change_name_ = "upgrade";
  // The signal for a child that ended just before the exec may have been read already.
  loop_.post([this] { reap_children(); });
}

}  // namespace baton::master
