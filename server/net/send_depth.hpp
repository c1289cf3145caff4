#pragma once

#include <cstddef>
#include <cstdint>

#include "core/pinned.hpp"

namespace baton::net {

/// How many of a worker's sockets have a deep send queue.
struct DeepQueues {
  std::size_t count = 0;
};

/// Lifts the limit on unsent bytes for the middle of a plain download, which halves its cost in the
/// benchmark's 10 MiB row. The end stays shallow, so that little is unsent when the file is checked
/// for the last time.
class SendDepth : Pinned {
 public:
  /// `all` must outlive this.
  explicit SendDepth(DeepQueues& all) : all_(all) {}
  ~SendDepth() { all_.count -= has_place() ? 1 : 0; }

  /// Readies `socket` for a slice with `left` bytes to go. Returns how many may be sent now.
  std::uint64_t prepare(int socket, std::uint64_t left);
  void note_sent(std::uint64_t count);
  /// No more of the slice will come.
  void finish(int socket);

 private:
  enum class State : std::uint8_t {
    shallow,
    deep,
    draining,  // It is shallow again, but the queue takes until the slice's end to shrink.
    always_shallow,
  };

  bool has_place() const { return state_ == State::deep || state_ == State::draining; }
  void leave_depth(int socket);

  DeepQueues& all_;
  std::uint32_t sent_ = 0;  // Of this slice, as far as it matters.
  State state_ = State::shallow;
};

}  // namespace baton::net
