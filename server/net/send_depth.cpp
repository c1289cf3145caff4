#include "server/net/send_depth.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "core/fd.hpp"
#include "server/net/socket.hpp"

namespace baton::net {
namespace {

// Each may hold the largest send buffer, 4 MiB by default, for a client that has stopped reading.
constexpr std::size_t max_deep_queues = 16;
// More than a default receive buffer holds, so that a client that never reads gets no place.
constexpr std::uint64_t shallow_start = 256 * 1024;
// More than one of the kernel's segments, which it fills up whatever the limit.
constexpr std::uint64_t shallow_end = 128 * 1024;
constexpr int system_default = 0;

/// BBR sends a deep queue with a timer for each segment, which halves the rate of the 10 MiB row.
/// Timers are charged to whatever they interrupt, so CPU time alone can make that look like a gain.
bool gains_from_depth(int socket) {
  std::array<char, 17> name{};
  socklen_t size = name.size() - 1;
  return ::getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), &size) == 0 &&
         !std::string_view(name.data()).starts_with("bbr");
}

}  // namespace

std::uint64_t SendDepth::prepare(int socket, std::uint64_t left) {
  const bool is_midway = sent_ >= shallow_start && left > 2 * shallow_end;
  if (state_ == State::shallow && is_midway && all_.count < max_deep_queues) {
    state_ = gains_from_depth(socket) ? State::deep : State::always_shallow;
    if (state_ == State::deep) {
      set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, system_default);
      ++all_.count;
    }
  }
  if (left <= shallow_end) leave_depth(socket);
  return state_ == State::deep ? left - shallow_end : left;
}

void SendDepth::leave_depth(int socket) {
  if (state_ != State::deep) return;
  set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, shallow_unsent_bytes);
  state_ = State::draining;
}

void SendDepth::note_sent(std::uint64_t count) {
  sent_ = static_cast<std::uint32_t>(std::min(sent_ + count, shallow_start));
}

void SendDepth::finish(int socket) {
  sent_ = 0;
  if (!has_place()) return;
  leave_depth(socket);
  state_ = State::shallow;
  --all_.count;
}

}  // namespace baton::net
