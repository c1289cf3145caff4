#pragma once

#include <array>
#include <memory>

#include "core/shared_bytes.hpp"

namespace baton::proxy {

/// The buffers that a worker reads replies into. A large body is sent from the buffer that it
/// arrived in. That is usually free again by the next read, and still in the CPU's cache.
class ReadBuffers {
 public:
  /// As much as a client is sent in one turn.
  static constexpr std::size_t size = 128 * 1024;

  explicit ReadBuffers(MemoryBudget memory) : memory_(std::move(memory)) {}

  /// One that nobody else holds. It is used again once the caller's copies are gone.
  const std::shared_ptr<SharedBytes>& take() {
    for (std::shared_ptr<SharedBytes>& buffer : kept_) {
      if (!buffer) return buffer = make();
      if (buffer.use_count() == 1) return buffer;
    }
    // Slow clients must not keep all the places, so the new one takes each place in turn.
    return kept_.at(replaced_++ % kept_.size()) = make();
  }

 private:
  std::shared_ptr<SharedBytes> make() const {
    return std::make_shared<SharedBytes>(
        SharedBytes{std::string(size, '\0'), memory_.charge(size)});
  }

  MemoryBudget memory_;
  // The streams of one HTTP/2 connection each fill one before any of them is sent.
  std::array<std::shared_ptr<SharedBytes>, 8> kept_;
  std::size_t replaced_ = 0;
};

}  // namespace baton::proxy
