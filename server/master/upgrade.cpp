#include "server/master/upgrade.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "core/text.hpp"
#include "server/master/child.hpp"
#include "server/master/control.hpp"
#include "server/master/worker_pool.hpp"

namespace baton::master {
namespace {

// Each names the descriptor of a memory file that holds the state.
constexpr const char* trial_variable = "BATON_TRIAL_STATE";
constexpr const char* upgrade_variable = "BATON_UPGRADE_STATE";
// Exit status 0 alone would let /bin/true pass.
constexpr std::string_view passed_line = "baton can take over\n";
// Some 20,000 certificates that the running server does not have can be read in this time.
constexpr Duration trial_timeout = 60s;

FileVersion version_of(const std::string& binary) {
  struct stat status {};
  checked(::stat(binary.c_str(), &status), "cannot run " + binary);
  return FileVersion(status);
}

/// Returns only if it fails, with errno set.
void execute(const std::string& binary, std::vector<std::string> arguments, const char* variable,
             int state) {
  ::fcntl(state, F_SETFD, 0);
  ::setenv(variable, std::to_string(state).c_str(), 1);
  ::execv(binary.c_str(), pointers_to(arguments).data());
  const int error = errno;
  ::unsetenv(variable);
  errno = error;
}

/// Not open unless the variable is set.
UniqueFd take_state_file(const char* variable) {
  const char* value = std::getenv(variable);
  const auto number = parse_number(value != nullptr ? value : "");
  ::unsetenv(variable);
  return number ? UniqueFd(static_cast<int>(*number)) : UniqueFd();
}

/// The trial has no use for these, but after the exec it would be too late to find one unreadable.
void read_other_parts(const StateReader& state) {
  EventLoop loop;
  ControlServer(loop, nullptr).restore(state.part("control"));
  WorkerPool::Saved::read(state.part("workers"));
  History::restore(state.record("history"));
}

/// The master that we may become forks its workers from this binary, so one must come up.
void try_worker(Generation& generation, ipc::Credentials credentials) {
  generation.listeners = {};
  generation.inboxes.clear();
  ipc::Configuration configuration{
      generation.config.effective, {}, Metrics().slots_for(generation.config),
      generation.memory_plan(),    {}, generation.config.resolved};
  EventLoop loop;
  bool is_ready = false;
  Child child(loop, {generation, 0, std::move(configuration), std::move(credentials)},
              [&](const auto& received) {
                is_ready = received.message.kind == ipc::Message::Kind::ready;
                loop.stop();
              });
  loop.run();
  child.kill();
  int status = 0;
  ::waitpid(child.pid(), &status, 0);
  if (is_ready) return;
  const std::string cause = child.last_words();
  throw std::runtime_error("its worker failed: " + (cause.empty() ? describe_exit(status) : cause));
}

}  // namespace

Trial::Trial(EventLoop& loop, const Invocation& invocation, const StateWriter& state)
    : binary_(invocation.binary),
      version_(version_of(binary_)),
      state_(memory_file(state.finish())),
      output_(memory_file()),
      deadline_(loop.timers(), [this] {
        timed_out_ = true;
        kill();
      }) {
  std::vector<std::string> arguments = invocation.arguments;
  arguments.insert(arguments.begin() + 1, "-t");
  pid_ = checked(::fork(), "cannot start " + binary_);
  ::setpgid(pid_, 0);  // In both processes, so that it holds whichever runs first.
  if (pid_ != 0) {
    deadline_.start(trial_timeout);
    return;
  }
  ::dup2(output_.get(), STDOUT_FILENO);
  ::dup2(output_.get(), STDERR_FILENO);
  execute(binary_, arguments, trial_variable, state_.get());
  write_all(STDERR_FILENO, "cannot run it: " + error_text(errno));
  ::_exit(127);
}

Trial::~Trial() {
  kill();
}

void Trial::kill() const {
  if (pid_ > 0) ::kill(-pid_, SIGKILL);
}

std::string Trial::conclude(int status) {
  pid_ = 0;
  std::string output = read_memory_file(output_.get());
  if (status == 0 && output.ends_with(passed_line)) {
    if (version_of(binary_) == version_) return read_memory_file(state_.get());
    throw std::runtime_error(binary_ + " changed while it was being tried; upgrade again");
  }
  while (output.ends_with('\n')) output.pop_back();
  const std::string how = timed_out_    ? "it did not finish in time"
                          : status == 0 ? "it is not baton"
                                        : describe_exit(status);
  throw std::runtime_error(fmt::format("{} cannot take over ({}){}{}", binary_, how,
                                       output.empty() ? "" : "\n", output));
}

void become_new_binary(const Invocation& invocation, const StateWriter& state) {
  const UniqueFd state_file = memory_file(state.finish());
  for (const int fd : state.descriptors()) ::fcntl(fd, F_SETFD, 0);
  execute(invocation.binary, invocation.arguments, upgrade_variable, state_file.get());
  const int error = errno;
  for (const int fd : state.descriptors()) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  throw std::runtime_error(fmt::format("cannot run {}: {}", invocation.binary, error_text(error)));
}

std::optional<std::string> take_upgrade_state() {
  const UniqueFd file = take_state_file(upgrade_variable);
  return file ? std::optional(read_memory_file(file.get())) : std::nullopt;
}

bool stand_trial(Invocation invocation) {
  const UniqueFd file = take_state_file(trial_variable);
  if (!file) return false;
  const std::string bytes = read_memory_file(file.get());
  const StateReader state = StateReader::open(bytes, false);
  // With no arguments at all, `-t` would mean the installed config, which the server does not use.
  invocation.config_path = state.text("config path");
  const Generation running = Generation::restore(state.part("generation"));
  read_other_parts(state);
  DiskGuard disk;
  Credentials credentials(disk);
  credentials.restore(state.record("credentials"));
  Generation next = running.prepare_next(
      Loader(disk, credentials)
          .reload(invocation.read_config(), running.listeners.systemd_addresses(), running));
  try_worker(next, credentials.all());

  RecordWriter findings;
  findings.record("loaded", next.Loaded::save()).record("credentials", credentials.save());
  if (::ftruncate(file.get(), 0) != 0 || ::lseek(file.get(), 0, SEEK_SET) != 0 ||
      !write_all(file.get(), findings.bytes())) {
    throw_errno("cannot pass on the config");
  }
  write_all(STDOUT_FILENO, passed_line);
  return true;
}

}  // namespace baton::master
