#include "server/master/acme/secret_argument.hpp"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "core/fd.hpp"
#include "core/text.hpp"

// Any user can read a process's arguments, but only its owner can read its environment. Debian's
// lego takes the key for account binding only as an argument. So the secret goes into the
// environment, and before the program's first instruction, argv[1] is made to point at it there.
namespace baton::master::acme {
namespace {

constexpr std::string_view variable = "BATON_ARGUMENT=";
constexpr std::uintptr_t word = sizeof(char*);

/// The address of argc, which argv and the environment follow: field 28 in proc_pid_stat(5).
std::uintptr_t start_of_stack(pid_t pid) {
  const std::string status = read_file(fmt::format("/proc/{}/stat", pid), 4096);
  std::string_view fields = std::string_view(status).substr(status.rfind(')') + 2);
  for (int field = 3; field < 28; ++field) take_until(fields, ' ');
  return parse_number(take_until(fields, ' ')).value_or(0);
}

/// `pid` has stopped just after its exec.
void point_first_argument_at_secret(pid_t pid, std::size_t argument_count) {
  const std::uintptr_t argv = start_of_stack(pid) + word;
  const long first_variable = ::ptrace(PTRACE_PEEKDATA, pid, argv + (argument_count + 1) * word, 0);
  if (first_variable == -1 ||
      ::ptrace(PTRACE_POKEDATA, pid, argv + word, first_variable + std::ssize(variable)) != 0 ||
      ::ptrace(PTRACE_DETACH, pid, 0, 0) != 0) {
    ::kill(pid, SIGKILL);
    throw_errno("cannot hand over the binding key");
  }
}

}  // namespace

void run_with_secret_argument(std::vector<std::string> command, std::vector<std::string> variables,
                              const std::string& secret, std::chrono::seconds time_limit) {
  command.insert(command.begin() + 1, "(hidden)");
  variables.insert(variables.begin(), std::string(variable) + secret);
  const pid_t pid = checked(::fork(), "cannot start a process");
  if (pid == 0) {
    if (::ptrace(PTRACE_TRACEME, 0, 0, 0) != 0)
      throw_errno("ptrace is needed to hide the binding key");
    ::execvpe(command[0].c_str(), pointers_to(command).data(), pointers_to(variables).data());
    throw_errno("failed to run command " + command[0]);
  }
  std::signal(SIGALRM, [](int) { ::kill(0, SIGKILL); });
  ::alarm(static_cast<unsigned>(time_limit.count()));
  int status = 0;
  if (::waitpid(pid, &status, 0) == pid && WIFSTOPPED(status)) {
    point_first_argument_at_secret(pid, command.size());
    ::waitpid(pid, &status, 0);
  }
  ::_exit(status == 0 ? 0 : 1);
}

}  // namespace baton::master::acme
