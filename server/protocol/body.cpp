#include "server/protocol/body.hpp"

#include <algorithm>

#include "core/invariant.hpp"

namespace baton::protocol {

using Status = http::BodySource::Status;

void Body::start(http::Response& response, Handler& handler) {
  invariant(is_over(), "a body starts only after the one before it");
  handler_ = &handler;
  pacer_ = Pacer(response.bytes_per_second);
  left_ = response.body_size();
  relay_ = response.relay;
  pieces_.swap(response.body);
  std::erase_if(pieces_, [](const Piece& piece) { return piece.size == 0; });
}

void Body::clear() {
  source_.reset();
  relay_ = nullptr;
  pieces_.clear();
  next_ = left_ = 0;
  stall_ = Stall::none;
  allows_sendfile_ = true;
}

http::BodySource& Body::source() {
  if (!source_) source_ = handler_->open_body(pieces_[next_]);
  return *source_;
}

bool Body::note(Status status) {
  if (status == Status::waiting) stall_ = Stall::disk;
  if (status == Status::changed) stall_ = Stall::file_changed;
  if (status == Status::unreadable) stall_ = Stall::read_error;
  return status == Status::ready;
}

std::optional<CloseReason> Body::failure() const {
  if (stall_ == Stall::file_changed) return CloseReason::file_changed;
  if (stall_ == Stall::read_error) return CloseReason::read_error;
  if (relay_ != nullptr && relay_->failure() != nullptr && left() == 0)
    return CloseReason::backend_error;
  return std::nullopt;
}

std::uint64_t Body::available(std::uint64_t wanted, TimePoint now) {
  if (failure()) return 0;
  const std::uint64_t allowance = pacer_.allowance(now);
  stall_ = allowance == 0 ? Stall::pace : Stall::none;
  if (relay_ != nullptr) return std::min({wanted, allowance, left()});
  const Piece& piece = pieces_[next_];
  wanted = std::min({wanted, allowance, piece.size});
  if (wanted == 0 || !piece.in_file()) return wanted;
  const auto [status, size] = source().available(piece.offset, wanted);
  return note(status) ? size : 0;
}

std::optional<Body::FileSlice> Body::next_slice() {
  if (left_ == 0 || !next_is_in_file() || !allows_sendfile_ || source().descriptor() < 0) return {};
  return FileSlice{source().descriptor(), pieces_[next_].offset, pieces_[next_].size};
}

bool Body::check_file() {
  return note(source().is_intact() ? Status::ready : Status::changed);
}

void Body::advance(std::uint64_t count, TimePoint now) {
  Piece& piece = pieces_[next_];
  invariant(count <= piece.size, "a step stays within one piece of a body");
  pacer_.spend(count, now);
  piece.offset += count;
  piece.size -= count;
  left_ -= count;
  if (piece.size == 0) ++next_;
  if (left_ == 0) clear();
}

std::size_t Body::pinned_size() const {
  std::size_t size = relay_ != nullptr ? share_of_charge(relay_->reply_owner()) : 0;
  for (const Piece& piece : pieces_) size += share_of_charge(piece.content);
  return size;
}

bool Body::holds_file() const {
  return std::any_of(pieces_.begin(), pieces_.end(), [](auto& piece) { return piece.in_file(); });
}

}  // namespace baton::protocol
