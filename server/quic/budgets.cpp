#include "server/quic/budgets.hpp"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>

#include "server/protocol/multiplex/flood_guard.hpp"

namespace baton::quic {
namespace {

// Most of it is for an upload whose first packet is missing.
constexpr std::size_t library_allowance = 4 * 1024 * 1024;
// Every packet in flight may get an acknowledgement of its own.
constexpr std::int64_t max_packet_credit = 50'000;
constexpr std::int64_t packets_per_second = 100;

std::size_t& total_in(void* owner) {
  return *static_cast<std::size_t*>(owner);
}

void* counted(void* block, void* owner) {
  total_in(owner) += ::malloc_usable_size(block);
  return block;
}

}  // namespace

// NOLINTBEGIN(*-no-malloc)
LibraryMemory::LibraryMemory() : native_{&size_} {
  native_.malloc = [](std::size_t size, void* owner) { return counted(std::malloc(size), owner); };
  native_.calloc = [](std::size_t count, std::size_t size, void* owner) {
    return counted(std::calloc(count, size), owner);
  };
  native_.free = [](void* block, void* owner) {
    total_in(owner) -= ::malloc_usable_size(block);
    std::free(block);
  };
  native_.realloc = [](void* block, std::size_t size, void* owner) {
    const std::size_t before = ::malloc_usable_size(block);
    void* moved = std::realloc(block, size);
    if (moved != nullptr) total_in(owner) -= before;
    return counted(moved, owner);
  };
}
// NOLINTEND(*-no-malloc)

void LibraryMemory::check(std::size_t outstanding) {
  most_outstanding_ = std::max(most_outstanding_, outstanding);
  if (size_ > library_allowance + most_outstanding_)
    throw protocol::Flood{"its packets leave too much to be kept"};
}

void PacketAccount::earn(std::int64_t amount) {
  credit_ = std::min(credit_ + amount, max_packet_credit);
}

void PacketAccount::charge(std::uint64_t packets, TimePoint now) {
  if (now - credited_at_ >= 1s) {
    earn(packets_per_second * ((now - credited_at_) / 1s));
    credited_at_ = now;
  }
  credit_ -= static_cast<std::int64_t>(packets);
  if (credit_ < 0) throw protocol::Flood{"too many packets"};
}

}  // namespace baton::quic
