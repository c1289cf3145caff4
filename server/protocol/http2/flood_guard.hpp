#pragma once

#include <algorithm>
#include <cstdint>

#include "core/clock.hpp"
#include "server/protocol/http2/frames.hpp"

namespace baton::protocol::http2 {

/// Floods of every kind meet one account. Each frame from the client costs, and a stream that is
/// opened for nothing costs more. Replies and time earn, so an honest client never runs out.
/// The charges throw ConnectionError once the account is overdrawn.
class FloodGuard {
 public:
  void note_time(TimePoint now) {
    if (now - credited_at_ < 1s) return;
    earn(credit_per_second * ((now - credited_at_) / 1s));
    credited_at_ = now;
  }

  void note_reply_frame(std::size_t body_bytes) {
    earn(reply_frame_reward);
    window_owed_ += 2 * body_bytes;  // Once to the stream, and once to the connection.
  }

  void charge_frame() { spend(frame_cost); }
  /// For a stream that the client cancels before its reply, or that its fault makes us reset.
  void charge_wasted_stream() { spend(wasted_stream_cost); }
  /// Giving back the window that our bytes took is free, in however small steps.
  void charge_window_update(std::uint32_t increment) {
    if (increment > window_owed_) return charge_frame();
    window_owed_ -= increment;
  }

 private:
  static constexpr std::int64_t max_credit = 2000;
  static constexpr std::int64_t frame_cost = 1;
  static constexpr std::int64_t wasted_stream_cost = 3;
  static constexpr std::int64_t reply_frame_reward = 3;
  static constexpr std::int64_t credit_per_second = 100;

  void earn(std::int64_t amount) { credit_ = std::min(credit_ + amount, max_credit); }
  void spend(std::int64_t amount) {
    credit_ -= amount;
    if (credit_ >= 0) return;
    throw ConnectionError{ErrorCode::enhance_your_calm, "too many frames", ipc::CloseReason::flood};
  }

  std::int64_t credit_ = max_credit;
  std::uint64_t window_owed_ = 0;
  TimePoint credited_at_;
};

}  // namespace baton::protocol::http2
