#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace baton::worker {

/// The TCP_NOTSENT_LOWAT that sockets inherit from their listener. Few unsent bytes let a small
/// HTTP/2 reply overtake a download, and leave a client that does not read little kernel memory.
constexpr int shallow_unsent_bytes = 16 * 1024;

/// Lifts that limit for the middle of a plain download, which halves its cost. The end stays
/// shallow, so that little is unsent when the file is checked for the last time.
class SendDepth {
 public:
  /// Readies `socket` for a slice with `left` bytes to go. Returns how many may be sent now.
  /// `deep_count` is that of the worker's deep queues, and must outlive this.
  std::uint64_t prepare(int socket, std::uint64_t left, std::size_t& deep_count);
  /// `count` of those `left` bytes have gone.
  void note_sent(std::uint64_t count, std::uint64_t left);

 private:
  enum class State : std::uint8_t { shallow, deep, always_shallow };
  struct CountDown {
    void operator()(std::size_t* count) const { --*count; }
  };

  // Kept until the slice is all sent, since the queue takes until then to drain.
  std::unique_ptr<std::size_t, CountDown> place_;
  std::uint32_t sent_ = 0;  // Of this slice, as far as it matters.
  State state_ = State::shallow;
};

}  // namespace baton::worker
