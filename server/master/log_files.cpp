#include "server/master/log_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace baton::master {

SharedFd open_log(const std::string& target) {
  if (target == "off") return nullptr;
  if (!is_log_file(target)) {
    UniqueFd stream = duplicate(target == "stdout" ? STDOUT_FILENO : STDERR_FILENO);
    // After `baton > file`, this keeps workers from writing over each other's lines.
    ::fcntl(stream.get(), F_SETFL, ::fcntl(stream.get(), F_GETFL) | O_APPEND);
    return share(std::move(stream));
  }
  // O_NONBLOCK, or a FIFO without a reader would hang the master.
  constexpr int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
  return share(
      UniqueFd(checked(::open(target.c_str(), flags, 0640), "cannot open the log " + target)));
}

}  // namespace baton::master
