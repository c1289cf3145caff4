#pragma once

#include <cstdint>

#include "core/clock.hpp"
#include "core/pinned.hpp"
#include "server/quic/library.hpp"

// Debian's versions of ngtcp2 do not limit the connection IDs, acknowledgements and resends that a
// client can make them keep, nor the packets that it may send for nothing. These two limits cover
// all such cases at once.
namespace baton::quic {

/// Counts all that ngtcp2 allocates for one connection.
class LibraryMemory : Pinned {
 public:
  LibraryMemory();

  const ngtcp2_mem* native() const { return &native_; }
  std::size_t size() const { return size_; }
  /// Throws Flood if that is far more than so many bytes in flight can explain.
  void check(std::size_t outstanding);

 private:
  ngtcp2_mem native_;
  std::size_t size_ = 0;
  std::size_t most_outstanding_ = 0;  // Its pools never shrink.
};

/// Each packet from the client costs. Packets with a stream's bytes in them earn, in either
/// direction, and so does time. So an honest client never runs out.
class PacketAccount {
 public:
  explicit PacketAccount(TimePoint now) : credited_at_(now) {}

  void note_useful_packet() { earn(2); }
  /// Throws Flood once the account is overdrawn.
  void charge(std::uint64_t packets, TimePoint now);

 private:
  void earn(std::int64_t amount);

  std::int64_t credit_ = 1000;
  TimePoint credited_at_;
};

}  // namespace baton::quic
