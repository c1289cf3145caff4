#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/fd.hpp"

// systemd's file descriptor store. systemd holds what a master puts there and passes it to the next
// master, after a restart or a crash. It closes everything once the service has stopped for good,
// and any one descriptor as soon as its other end is closed. Without systemd, storing does nothing.
namespace baton::master::fd_store {

// The names are a protocol between versions, since a restart may start another binary.

/// The listening sockets, which so stay open between two masters.
constexpr std::string_view listeners = "baton-listener";
/// Each UDP socket has a name of its own that starts so, since their order matters.
constexpr std::string_view quic_prefix = "baton-quic-";
/// The channels to a master's workers. A worker serves on until its channel closes.
constexpr std::string_view channels = "baton-channel";
/// The write ends of pipes whose closing kills a worker.
constexpr std::string_view lifelines = "baton-lifeline";

void add(std::string_view name, std::span<const int> fds);
void remove(std::string_view name);

struct PassedSockets {
  std::vector<UniqueFd> from_socket_unit;
  std::vector<UniqueFd> from_last_master;
  std::map<std::string, UniqueFd> of_quic;  // By name.
};

/// Takes the sockets among the descriptors that systemd has passed to us, and closes the rest.
PassedSockets take_sockets();

/// Workers must outlive a restart, so the unit has systemd signal only the master. A lifeline ends
/// them with the service all the same, even one that hangs or whose master is long gone.
struct Lifeline {
  UniqueFd read_end;
  UniqueFd write_end;

  /// Neither end is open unless systemd runs us.
  static Lifeline make();
  /// Has the kernel kill the calling process once no copy of the write end is open.
  void attach() const;
};

}  // namespace baton::master::fd_store
