#pragma once

#include <cstdint>
#include <span>

#include "core/pinned.hpp"

namespace baton::http {

/// One reply's access to a file that is not held in memory. It waits for the disk by itself, and
/// wakes its owner afterwards, so a slow disk delays only this reply.
class BodySource : Pinned {
 public:
  enum class Status : std::uint8_t { ready, waiting, changed, unreadable };

  struct Available {
    Status status = Status::ready;
    std::uint64_t size = 0;  // At least 1 if it is ready.
  };

  virtual ~BodySource() = default;

  /// How many of the `wanted` bytes at `offset` can be had without waiting.
  virtual Available available(std::uint64_t offset, std::uint64_t wanted) = 0;
  /// Only for bytes that are available.
  virtual Status read(std::uint64_t offset, std::span<char> buffer) = 0;
  /// Whether the bytes given out so far all belong to the version that the reply announced.
  virtual bool is_intact() const = 0;
  /// For sendfile. -1 if the bytes have to be read.
  virtual int descriptor() const = 0;
};

}  // namespace baton::http
