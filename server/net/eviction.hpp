#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/clock.hpp"

// The one place that decides who goes when a worker runs short. It knows no connection and no
// clock.
namespace baton::net {

enum class Resource : std::uint8_t { connections, descriptors, memory };

struct Shortage {
  Resource resource;
  std::size_t amount;  // How much to free: connections, descriptors or bytes.
};

/// What the choice knows about a connection.
struct Candidate {
  enum class Activity : std::uint8_t {
    idle,     // No response is under way.
    sending,  // It waits for its client to read.
    waiting,  // It waits for us, so its delay is not the client's doing.
  };

  Activity activity = Activity::idle;
  Duration without_progress{};
  std::size_t memory = 0;
  std::size_t files = 0;
  bool has_own_socket = true;
};

/// How long a connection must have been silent before another may have its descriptor.
constexpr Duration min_idle_to_evict = 250ms;
constexpr Duration min_stall_to_evict = 3s;
/// Closing a connection that holds less is not worth a client's request. A paused download does.
constexpr std::size_t min_memory_to_evict = 8 * 1024;

/// The places in `candidates` of those to close. They may free less than is short.
std::vector<std::size_t> choose_victims(Shortage shortage, std::span<const Candidate> candidates);

}  // namespace baton::net
