#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/output_queue.hpp"
#include "server/protocol/handler.hpp"
#include "server/protocol/pacer.hpp"

namespace baton::protocol {

/// The body of one reply, given out bit by bit as the client, its pace and the disk allow.
class Body {
 public:
  /// Why the last call gave no bytes.
  enum class Stall : std::uint8_t { none, pace, disk, file_changed, read_error };

  /// Takes the response's body, and leaves it an empty one. `handler` must outlive this.
  void start(http::Response& response, Handler& handler);
  void clear();

  /// Of a backend's body, only what has come so far.
  std::uint64_t left() const { return relay_ != nullptr ? relay_->reply().size() : left_; }
  bool is_over() const { return left_ == 0 && relay_ == nullptr; }
  /// Whether so many bytes complete it. If a backend's body ends after none, call clear().
  bool ends_after(std::uint64_t count) const {
    return count == left() && (relay_ == nullptr || relay_->has_ended());
  }
  bool waits_for_backend() const {
    return relay_ != nullptr && left() == 0 && !ends_after(0) && !failure();
  }
  bool next_is_in_file() const { return relay_ == nullptr && pieces_[next_].in_file(); }
  /// How many of `wanted` bytes can be taken now in one step. Some bytes must be left.
  std::uint64_t available(std::uint64_t wanted, TimePoint now);
  /// Appends `prefix` and then `count` available bytes. If the file fails, it appends nothing and
  /// returns false.
  template <class Output>
  bool queue(Output& output, std::string_view prefix, std::size_t count, TimePoint now);

  Stall stall() const { return stall_; }
  void forget_disk_stall() {
    if (stall_ == Stall::disk) stall_ = Stall::none;
  }
  TimePoint resume_at() const { return pacer_.resume_at(); }
  /// Set once the rest can never be sent.
  std::optional<CloseReason> failure() const;

  /// Where the next bytes are, for sendfile.
  struct FileSlice {
    int descriptor;
    std::uint64_t offset;
    std::uint64_t size;
  };
  /// Nothing if the next bytes have to be queued.
  std::optional<FileSlice> next_slice();
  /// Call this just before the last bytes of a slice go. A client can tell a short body from a
  /// whole one, but not a mix of two versions.
  bool check_file();
  void advance(std::uint64_t count, TimePoint now);
  void give_up_sendfile() { allows_sendfile_ = false; }

  /// Its share of the charges for the bytes that it keeps alive.
  std::size_t pinned_size() const;
  bool holds_file() const;

 private:
  http::BodySource& source();
  bool note(http::BodySource::Status status);

  std::vector<Piece> pieces_;
  std::size_t next_ = 0;
  std::uint64_t left_ = 0;
  Pacer pacer_;
  Handler* handler_ = nullptr;
  http::Relay* relay_ = nullptr;              // Then there are no pieces.
  std::unique_ptr<http::BodySource> source_;  // All pieces that are in a file share one file.
  Stall stall_ = Stall::none;
  bool allows_sendfile_ = true;
};

template <class Output>
bool Body::queue(Output& output, std::string_view prefix, std::size_t count, TimePoint now) {
  if (relay_ != nullptr) {
    const bool is_last = ends_after(count);
    if (!prefix.empty()) output.append(prefix);
    const std::string_view bytes = relay_->reply().substr(0, count);
    if (const auto& owner = relay_->reply_owner()) {
      output.append(owner, static_cast<std::size_t>(bytes.data() - owner->bytes.data()), count);
    } else if (count > 0) {
      output.append(bytes);
    }
    pacer_.spend(count, now);
    is_last ? clear() : relay_->consume(count);
    return true;
  }
  const Piece& piece = pieces_[next_];
  if (piece.in_file()) {
    const std::span<char> room = output.prepare(prefix.size() + count);
    prefix.copy(room.data(), prefix.size());
    if (!note(source().read(piece.offset, room.subspan(prefix.size())))) return false;
    if (count == piece.size && !check_file()) return false;
    output.commit(room.size());
  } else {
    if (!prefix.empty()) output.append(prefix);
    output.append(piece.content, piece.offset, count);
  }
  advance(count, now);
  return true;
}

}  // namespace baton::protocol
