#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/fd.hpp"

// Whole messages, with descriptors attached, over Unix SOCK_SEQPACKET sockets. Nothing blocks.
namespace baton {

// A packet must fit the kernel's default socket buffer.
constexpr std::size_t max_packet_size = 128 * 1024;
// The kernel's SCM_MAX_FD.
constexpr std::size_t max_packet_fds = 253;

struct Packet {
  std::string bytes;  // Never empty: that would read as the end of the stream.
  std::vector<UniqueFd> fds;
  bool lost_fds = false;  // The kernel has closed the last ones, since we had no room for them.
};

enum class Transfer { done, try_later, closed };

std::pair<UniqueFd, UniqueFd> make_channel();
Transfer send_packet(int socket, std::string_view bytes, std::span<const int> fds = {});
Transfer receive_packet(int socket, Packet& packet);

}  // namespace baton
