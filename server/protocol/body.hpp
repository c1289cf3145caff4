#pragma once

#include <cstdint>
#include <vector>

#include "core/output_queue.hpp"
#include "server/http/response.hpp"
#include "server/protocol/pacer.hpp"

namespace baton::protocol {

/// A body that is given out bit by bit, as pace and flow control allow.
class Body {
 public:
  /// Takes the response's body, and leaves it an empty one.
  void start(http::Response& response) {
    clear();
    left_ = response.body_size();
    pacer_ = Pacer(response.bytes_per_second);
    pieces_.swap(response.body);
  }

  void clear() {
    pieces_.clear();
    next_ = left_ = 0;
  }

  std::uint64_t left() const { return left_; }
  std::uint64_t available(TimePoint now) const { return std::min(left_, pacer_.allowance(now)); }
  TimePoint resume_at() const { return pacer_.resume_at(); }
  std::span<const Piece> pieces() const { return std::span(pieces_).subspan(next_); }

  /// Without `output`, the bytes are skipped.
  void move_to(OutputQueue* output, std::uint64_t count, TimePoint now) {
    pacer_.spend(count, now);
    left_ -= count;
    while (count > 0) {
      Piece& piece = pieces_[next_];
      const std::uint64_t taken = std::min(count, piece.size);
      if (output != nullptr) output->append(piece, taken);
      piece.offset += taken;
      piece.size -= taken;
      count -= taken;
      if (piece.size == 0) pieces_[next_++].content.reset();
    }
  }

 private:
  std::vector<Piece> pieces_;
  std::size_t next_ = 0;
  std::uint64_t left_ = 0;
  Pacer pacer_;
};

}  // namespace baton::protocol
