#include "core/output_queue.hpp"

#include <algorithm>

namespace baton {
namespace {

// Up to here, a copy costs less than one more span in a vectored write.
constexpr std::uint64_t max_copied_piece = 4096;
// Copies are what a client that never reads would make us hold.
constexpr std::size_t max_copied_total = 28 * 1024;

}  // namespace

void OutputQueue::append(std::string_view text) {
  if (text.empty()) return;
  if (pieces_.empty() || pieces_.back().content) pieces_.push_back({nullptr, text_.size(), 0});
  pieces_.back().size += text.size();
  text_ += text;
  appended_ += text.size();
}

void OutputQueue::append(const Piece& piece, std::uint64_t size) {
  if (size == 0) return;
  if (!piece.in_file() && size <= max_copied_piece && text_.size() < max_copied_total) {
    return append(bytes_of(piece).substr(0, size));
  }
  pieces_.push_back({piece.content, piece.offset, size});
  appended_ += size;
}

void OutputQueue::substitute(const Content* file, std::uint64_t offset,
                             const std::shared_ptr<const Content>& bytes) {
  const std::uint64_t end = offset + bytes->bytes.size();
  if (const Piece next = pieces_[first_]; next.offset + next.size > end) {
    pieces_[first_] = {next.content, end, next.offset + next.size - end};
    // In the place of a piece that has been sent, so that a long download does not grow the list.
    if (first_ == 0) pieces_.emplace(pieces_.begin());
    if (first_ > 0) --first_;
    pieces_[first_] = {next.content, next.offset, end - next.offset};
  }
  for (Piece& piece : std::span(pieces_).subspan(first_)) {
    if (piece.content.get() == file && piece.offset >= offset && piece.offset + piece.size <= end) {
      piece = {bytes, piece.offset - offset, piece.size};
    }
  }
}

void OutputQueue::take_buffers_from(OutputQueue& other) {
  if (other.text_.capacity() > text_.capacity()) text_.swap(other.text_);
  if (other.pieces_.capacity() > pieces_.capacity()) pieces_.swap(other.pieces_);
  other.text_.shrink_to_fit();
  std::vector<Piece>().swap(other.pieces_);
}

std::span<iovec> OutputQueue::gather(std::span<iovec> spans) const {
  std::size_t count = 0;
  for (const Piece& piece : std::span(pieces_).subspan(first_)) {
    if (count == spans.size() || piece.in_file()) break;
    spans[count++] = {const_cast<char*>(bytes_of(piece).data()), piece.size};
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
