#include "server/master/acme/process.hpp"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "core/text.hpp"

// Any user can read a process's arguments, but only its owner can read its environment. uacme and
// Debian's lego take the key for account binding only as an argument. So the secret goes into the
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

[[noreturn]] void exec_command(Command& command, int channel) {
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(channel, standard);
  if (!command.secret.empty() && ::ptrace(PTRACE_TRACEME, 0, 0, 0) != 0) {
    write_all(STDERR_FILENO, "ptrace is needed to hide the binding key: " + error_text(errno));
  } else {
    ::execvpe(command.words[0].c_str(), pointers_to(command.words).data(),
              pointers_to(command.variables).data());
    write_all(STDERR_FILENO,
              fmt::format("failed to run command {}: {}", command.words[0], error_text(errno)));
  }
  ::_exit(127);
}

}  // namespace

Process::Process(Command command) {
  if (!command.secret.empty()) {
    command.words.insert(command.words.begin() + 1, "(hidden)");
    command.variables.insert(command.variables.begin(), std::string(variable) + command.secret);
  }
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
          "cannot make a socket");
  channel_.reset(ends[0]);
  const UniqueFd theirs(ends[1]);
  pid_ = checked(::fork(), "cannot start a process");
  if (pid_ == 0) exec_command(command, theirs.get());
  int status = 0;
  if (!command.secret.empty() && ::waitpid(pid_, &status, 0) == pid_ && WIFSTOPPED(status)) {
    point_first_argument_at_secret(pid_, command.words.size());
  }
}

std::string Process::finish(const std::function<void(std::string_view)>& on_line) {
  std::string output;
  std::array<char, 4096> buffer{};
  std::size_t start = 0;
  for (ssize_t size = 0; (size = ::read(channel_.get(), buffer.data(), buffer.size())) > 0;) {
    output.append(buffer.data(), static_cast<std::size_t>(size));
    for (std::size_t end = 0; (end = output.find('\n', start)) != output.npos; start = end + 1) {
      if (on_line) on_line(std::string_view(output).substr(start, end - start));
    }
  }
  ::waitpid(pid_, nullptr, 0);
  return output;
}

void Process::signal(int number) const {
  ::kill(pid_, number);
}

std::string find_program(std::string_view name) {
  const char* folders = std::getenv("PATH");
  for (std::string_view rest = folders != nullptr ? folders : "/bin:/usr/bin"; !rest.empty();) {
    std::string path = fmt::format("{}/{}", take_until(rest, ':'), name);
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

}  // namespace baton::master::acme
