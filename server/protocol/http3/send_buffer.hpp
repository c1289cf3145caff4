#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/shared_bytes.hpp"

namespace baton::protocol::http3 {

/// What one stream has to send. QUIC takes no copy, and may have to send bytes again, so they stay
/// where they are until they are acknowledged. It is filled as an OutputQueue is.
class SendBuffer {
 public:
  void append(std::string_view text) {
    text.copy(prepare(text.size()).data(), text.size());
    commit(text.size());
  }
  void append(std::shared_ptr<const SharedBytes> owner, std::size_t offset, std::size_t size);
  std::span<char> prepare(std::size_t size);
  void commit(std::size_t size);

  /// Points `parts` at the bytes that have never been sent, and returns those that it filled.
  std::span<std::string_view> gather(std::span<std::string_view> parts) const;
  void note_sent(std::size_t count);
  void note_acknowledged(std::size_t count);

  std::size_t unsent() const { return unsent_; }
  /// The bytes that have yet to be acknowledged, whether or not they have been sent.
  std::size_t size() const { return size_; }
  std::size_t memory_size() const { return text_size_ + runs_.capacity() * sizeof(Run); }
  /// Its share of the charges for the shared bytes that it keeps alive.
  std::size_t pinned_size() const;

 private:
  /// Bytes that lie together, in its own text or in an owner's.
  struct Run {
    std::unique_ptr<char[]> text;  // NOLINT(*-avoid-c-arrays): a vector would be zeroed.
    std::size_t capacity = 0;
    std::shared_ptr<const SharedBytes> owner;
    std::string_view bytes;
  };

  std::vector<Run> runs_;
  std::size_t acknowledged_ = 0;  // Of the first run.
  std::size_t size_ = 0;
  std::size_t unsent_ = 0;
  std::size_t text_size_ = 0;
};

}  // namespace baton::protocol::http3
