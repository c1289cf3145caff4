#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/shared_bytes.hpp"

namespace baton {

/// What a connection has yet to send, in order: copied text and shared bytes.
/// It borrows its buffers from a pool, so an empty queue holds no memory and a busy one allocates
/// none.
class OutputQueue {
 public:
  /// Bytes that lie together. Those without an owner lie in the queue's own text.
  struct Run {
    std::shared_ptr<const SharedBytes> owner;
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  void append(std::string_view text) {
    text.copy(prepare(text.size()).data(), text.size());
    commit(text.size());
  }
  /// `size` of the owner's bytes, from `offset`.
  template <class Bytes>
  void append(const std::shared_ptr<Bytes>& owner, std::size_t offset, std::size_t size) {
    if (is_worth_copying(size)) return append(std::string_view(owner->bytes).substr(offset, size));
    append_shared(owner, offset, size);
  }
  /// Room at the end for the caller to fill. It joins the queue only with commit().
  std::span<char> prepare(std::size_t size);
  void commit(std::size_t size);
  /// Counts bytes that were sent past the queue, which must be empty.
  void skip(std::uint64_t count);

  bool empty() const { return sent_ == appended_; }
  std::size_t size() const { return static_cast<std::size_t>(appended_ - sent_); }
  /// Positions in the stream of all bytes that have passed through.
  std::uint64_t appended() const { return appended_; }
  std::uint64_t sent() const { return sent_; }

  std::span<const Run> runs() const;
  /// The next run of bytes. The queue must not be empty.
  std::string_view next_bytes() const { return bytes_of(buffers_->runs[buffers_->first]); }
  /// Points `spans` at the next runs, and returns the part that it filled.
  std::span<iovec> gather(std::span<iovec> spans) const;
  void consume(std::size_t count);
  void clear() { consume(size()); }

  /// Trades borrowed buffers for ones that just fit, before a wait that may be long.
  void shrink_to_fit();
  std::size_t memory_size() const { return buffers_ ? buffers_->memory_size() : 0; }
  /// Its share of the charges for the shared bytes that it keeps alive.
  std::size_t pinned_size() const;

 private:
  struct Buffers {
    std::string text;  // Its size only grows, so that no byte is zeroed twice.
    std::size_t text_used = 0;
    std::vector<Run> runs;
    std::size_t first = 0;

    std::size_t memory_size() const { return text.capacity() + runs.capacity() * sizeof(Run); }
  };

  class Pool;
  static Pool& pool();

  Buffers& buffers();
  bool is_worth_copying(std::size_t size) const;
  void append_shared(std::shared_ptr<const SharedBytes> owner, std::size_t offset,
                     std::size_t size);
  std::string_view bytes_of(const Run& run) const {
    return {(run.owner ? run.owner->bytes : buffers_->text).data() + run.offset, run.size};
  }

  std::unique_ptr<Buffers> buffers_;
  std::uint64_t appended_ = 0;
  std::uint64_t sent_ = 0;
};

}  // namespace baton
