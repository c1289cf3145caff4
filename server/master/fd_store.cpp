#include "server/master/fd_store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <string>

#include "core/channel.hpp"
#include "core/text.hpp"

namespace baton::master::fd_store {

void add(std::string_view name, std::span<const int> fds) {
  const std::string message = fmt::format("FDSTORE=1\nFDNAME={}", name);
  while (!fds.empty()) {
    const std::size_t count = std::min(fds.size(), max_packet_fds);
    ::sd_pid_notify_with_fds(0, 0, message.c_str(), fds.data(), static_cast<unsigned>(count));
    fds = fds.subspan(count);
  }
}

void remove(std::string_view name) {
  ::sd_notify(0, fmt::format("FDSTOREREMOVE=1\nFDNAME={}", name).c_str());
}

PassedSockets take_sockets() {
  const char* variable = std::getenv("LISTEN_FDNAMES");
  const std::string all_names = variable != nullptr ? variable : "";
  std::string_view names = all_names;
  PassedSockets sockets;
  const int count = ::sd_listen_fds(1);
  for (int i = 0; i < count; ++i) {
    UniqueFd fd(SD_LISTEN_FDS_START + i);
    const std::string_view name = take_until(names, ':');
    if (name.starts_with(quic_prefix)) {
      sockets.of_quic.emplace(name, std::move(fd));
    } else if (name != channels && name != lifelines) {
      (name == listeners ? sockets.from_last_master : sockets.from_socket_unit)
          .push_back(std::move(fd));
    }
  }
  return sockets;
}

Lifeline Lifeline::make() {
  if (std::getenv("NOTIFY_SOCKET") == nullptr) return {};
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot start a worker");
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

/// Nothing is ever written to the pipe, so its only event is the end of file.
void Lifeline::attach() const {
  if (::fcntl(read_end.get(), F_SETOWN, ::getpid()) != 0 ||
      ::fcntl(read_end.get(), F_SETSIG, SIGKILL) != 0 ||
      ::fcntl(read_end.get(), F_SETFL, O_ASYNC) != 0) {
    throw_errno("cannot tie a worker to the service");
  }
}

}  // namespace baton::master::fd_store
