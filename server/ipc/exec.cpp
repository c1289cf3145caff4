#include "server/ipc/exec.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "core/resources.hpp"
#include "core/text.hpp"

namespace baton::ipc {

void exec_with_state(const std::string& binary, std::vector<std::string> arguments,
                     const char* variable, int state, std::span<const int> others) {
  const auto set_flags = [&](int flags) {
    ::fcntl(state, F_SETFD, flags);
    for (const int fd : others) ::fcntl(fd, F_SETFD, flags);
  };
  set_flags(0);
  ::setenv(variable, std::to_string(state).c_str(), 1);
  ::execv(binary.c_str(), pointers_to(arguments).data());
  const int error = errno;
  ::unsetenv(variable);
  set_flags(FD_CLOEXEC);
  errno = error;
}

void exec_self(const std::vector<std::string>& arguments, const char* variable, int state,
               std::span<const int> others) {
  // The link needs /proc.
  for (const std::string& binary : {std::string("/proc/self/exe"), own_binary()}) {
    exec_with_state(binary, arguments, variable, state, others);
  }
  throw_errno("cannot run " + own_binary());
}

UniqueFd take_state_file(const char* variable) {
  const char* value = std::getenv(variable);
  const auto number = parse_number(value != nullptr ? value : "");
  ::unsetenv(variable);
  return number ? UniqueFd(static_cast<int>(*number)) : UniqueFd();
}

}  // namespace baton::ipc
