#include "core/output_queue.hpp"

#include <algorithm>

namespace baton {
namespace {

// Up to here, a copy costs less than one more span in a vectored write.
constexpr std::uint64_t max_copied_piece = 4096;

}  // namespace

void OutputQueue::append(std::string_view text) {
  if (text.empty()) return;
  if (pieces_.empty() || pieces_.back().content) pieces_.push_back({nullptr, text_.size(), 0});
  pieces_.back().size += text.size();
  text_ += text;
  appended_ += text.size();
}

void OutputQueue::append(const Piece& piece) {
  if (piece.size == 0) return;
  if (!piece.in_file() && piece.size <= max_copied_piece) {
    append(std::string_view(piece.content->bytes).substr(piece.offset, piece.size));
    return;
  }
  pieces_.push_back(piece);
  appended_ += piece.size;
}

std::span<iovec> OutputQueue::gather(std::span<iovec> spans) const {
  std::size_t count = 0;
  for (const Piece& piece : std::span(pieces_).subspan(first_)) {
    if (count == spans.size() || piece.in_file()) break;
    const std::string& bytes = piece.content ? piece.content->bytes : text_;
    spans[count++] = {const_cast<char*>(bytes.data() + piece.offset), piece.size};
  }
  return spans.first(count);
}

void OutputQueue::consume(std::uint64_t count) {
  sent_ += count;
  if (empty()) {
    text_.clear();
    pieces_.clear();
    first_ = 0;
    return;
  }
  while (count > 0) {
    Piece& piece = pieces_[first_];
    const std::uint64_t taken = std::min(count, piece.size);
    piece.offset += taken;
    piece.size -= taken;
    count -= taken;
    if (piece.size == 0) pieces_[first_++].content.reset();
  }
}

}  // namespace baton
