#include "server/worker/send_depth.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "core/fd.hpp"

namespace baton::worker {
namespace {

// Each may hold the largest send buffer, 4 MiB by default, for a client that has stopped reading.
constexpr std::size_t max_deep_queues = 16;
// More than a default receive buffer holds, so that a client that never reads gets no place.
constexpr std::uint64_t shallow_start = 256 * 1024;
// More than one of the kernel's segments, which it fills up whatever the limit.
constexpr std::uint64_t shallow_end = 128 * 1024;
constexpr int system_default = 0;

/// BBR sends a deep queue with a timer for each segment, which costs more than waking us.
bool gains_from_depth(int socket) {
  std::array<char, 17> name{};
  socklen_t size = name.size() - 1;
  return ::getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), &size) == 0 &&
         !std::string_view(name.data()).starts_with("bbr");
}

}  // namespace

std::uint64_t SendDepth::prepare(int socket, std::uint64_t left, std::size_t& deep_count) {
  const bool is_midway = sent_ >= shallow_start && left > 2 * shallow_end;
  if (state_ == State::shallow && is_midway && deep_count < max_deep_queues) {
    state_ = State::always_shallow;
    if (gains_from_depth(socket)) {
      set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, system_default);
      state_ = State::deep;
      place_.reset(&++deep_count);
    }
  } else if (state_ == State::deep && left <= shallow_end) {
    set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, shallow_unsent_bytes);
    state_ = State::shallow;
  }
  return state_ == State::deep ? left - shallow_end : left;
}

void SendDepth::note_sent(std::uint64_t count, std::uint64_t left) {
  sent_ = static_cast<std::uint32_t>(std::min(sent_ + count, shallow_start));
  if (count < left) return;
  sent_ = 0;
  place_.reset();
}

}  // namespace baton::worker
