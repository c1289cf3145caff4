#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "core/clock.hpp"

namespace baton::tls {

/// The keys of session tickets, in memory that the master and all generations of workers share.
/// Keys are random and overwritten in turn, so a later break-in cannot open old sessions.
/// All zeros is a valid start, before the first rotation. The layout is part of the protocol.
class TicketKeys {
 public:
  static constexpr std::chrono::seconds rotation_interval = 1h;
  static constexpr std::uint64_t keys_in_use = 3;
  static constexpr std::chrono::seconds ticket_lifetime = rotation_interval * (keys_in_use - 1);

  struct Key {
    std::array<unsigned char, 16> name;
    std::array<unsigned char, 32> cipher;
    std::array<unsigned char, 32> mac;
  };

  /// For the master. Makes a new key if it is time, and returns when to call again.
  TimePoint rotate_if_due(TimePoint now);

  const Key& newest() const { return keys_[count_ % keys_.size()]; }
  /// Null if the key has been retired.
  const Key* find(const unsigned char* name) const;

 private:
  std::atomic<std::uint64_t> count_;
  TimePoint next_rotation_;
  std::array<Key, keys_in_use + 1> keys_;  // One is spare, so that no reader sees it being written.
};

}  // namespace baton::tls
