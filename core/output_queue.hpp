#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/content.hpp"

namespace baton {

/// What a connection has yet to send, in order: copied text, shared bytes and file slices.
/// It keeps its capacity, so a warm queue does not allocate.
class OutputQueue {
 public:
  void append(std::string_view text);
  void append(const Piece& piece) { append(piece, piece.size); }
  /// Only the piece's first `size` bytes.
  void append(const Piece& piece, std::uint64_t size);
  /// Puts `bytes`, which were read from `offset` of `file`, in place of the slices that they hold.
  /// The next slice must start within them.
  void substitute(const Content* file, std::uint64_t offset,
                  const std::shared_ptr<const Content>& bytes);

  bool empty() const { return sent_ == appended_; }
  std::uint64_t size() const { return appended_ - sent_; }
  /// Positions in the stream of all bytes that have passed through.
  std::uint64_t appended() const { return appended_; }
  std::uint64_t sent() const { return sent_; }

  /// The file slice that comes next, or null if bytes in memory do. The queue must not be empty.
  const Piece* next_file() const { return pieces_[first_].in_file() ? &pieces_[first_] : nullptr; }
  /// The next run of bytes in memory. There must be one.
  std::string_view next_bytes() const { return bytes_of(pieces_[first_]); }
  /// Points `spans` at the bytes before the next file slice, and returns the part that it filled.
  std::span<iovec> gather(std::span<iovec> spans) const;

  void consume(std::uint64_t count);
  void clear() { consume(size()); }
  /// Both queues must be empty. This one keeps the larger buffers, and `other` is left with none.
  void take_buffers_from(OutputQueue& other);
  std::size_t capacity() const { return text_.capacity() + pieces_.capacity() * sizeof(Piece); }

 private:
  std::string_view bytes_of(const Piece& piece) const {
    return {(piece.content ? piece.content->bytes : text_).data() + piece.offset, piece.size};
  }
  std::string text_;
  std::vector<Piece> pieces_;  // A piece without content is a span of text_.
  std::size_t first_ = 0;
  std::uint64_t appended_ = 0;
  std::uint64_t sent_ = 0;
};

}  // namespace baton
