#include "server/master/upgrade.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "server/ipc/exec.hpp"
#include "server/master/child.hpp"
#include "server/master/metrics.hpp"
#include "server/version.hpp"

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

std::string first_line() {
  return fmt::format("baton state {}\n", ipc::protocol_version);
}

std::string read_state(const UniqueFd& file) {
  const std::string bytes = read_memory_file(file.get());
  if (bytes.starts_with(first_line())) return bytes.substr(first_line().size());
  throw std::runtime_error(fmt::format(
      "version {} cannot read the state of the server that is running; restart it instead",
      version));
}

}  // namespace

Trial::Trial(EventLoop& loop, const Invocation& invocation, const Record& state)
    : binary_(invocation.binary),
      version_(version_of(binary_)),
      state_(memory_file(first_line() + state.bytes())),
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
  ipc::exec_with_state(binary_, arguments, trial_variable, state_.get());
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

void become_new_binary(const Invocation& invocation, const Record& state) {
  const UniqueFd state_file = memory_file(first_line() + state.bytes());
  ipc::exec_with_state(invocation.binary, invocation.arguments, upgrade_variable, state_file.get(),
                       state.descriptors());
  throw_errno("cannot run " + invocation.binary);
}

std::optional<std::string> take_upgrade_state() {
  const UniqueFd file = ipc::take_state_file(upgrade_variable);
  return file ? std::optional(read_state(file)) : std::nullopt;
}

bool answer_trial(const std::function<Record(const std::string& state)>& test) {
  const UniqueFd file = ipc::take_state_file(trial_variable);
  if (!file) return false;
  const Record findings = test(read_state(file));
  if (::ftruncate(file.get(), 0) != 0 || ::lseek(file.get(), 0, SEEK_SET) != 0 ||
      !write_all(file.get(), findings.bytes())) {
    throw_errno("cannot pass on the config");
  }
  write_all(STDOUT_FILENO, passed_line);
  return true;
}

void try_worker(Generation generation, ipc::Credentials credentials) {
  generation.listeners = {};
  generation.quic = {};
  generation.inboxes.clear();
  EventLoop loop;
  bool is_ready = false;
  Child child(loop, [&](const auto& received) {
    is_ready = received.message.kind == ipc::Message::Kind::ready;
    loop.stop();
  });
  child.start(generation, 0, generation.for_workers(Metrics().slots_for(generation.config)),
              std::move(credentials));
  loop.run();
  child.kill();
  int status = 0;
  ::waitpid(child.pid(), &status, 0);
  if (is_ready) return;
  const std::string cause = child.last_words();
  throw std::runtime_error("its worker failed: " + (cause.empty() ? describe_exit(status) : cause));
}

}  // namespace baton::master
