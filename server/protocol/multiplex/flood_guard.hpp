#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/clock.hpp"

namespace baton::protocol {

/// Thrown for a client that costs far more than its requests need. It ends the connection.
struct Flood {
  std::string_view detail = "too many frames";  // A literal.
};

/// Floods of every kind meet one account. Each frame from the client costs, and a stream that is
/// opened for nothing costs more. Replies and time earn, so an honest client never runs out.
/// The charges throw Flood once the account is overdrawn.
class FloodGuard {
 public:
  /// A read has cost more than a cancelled request does, so each one pays for one of those.
  void note_read(TimePoint now) {
    now_ = now;
    if (cancellations_paid_until_ > now) cancellations_paid_until_ -= time_per_cancellation;
    if (now - credited_at_ < 1s) return;
    earn(credit_per_second * ((now - credited_at_) / 1s));
    credited_at_ = now;
  }

  void note_reply_frame(std::size_t body_bytes) {
    earn(reply_frame_reward);
    window_owed_ += 2 * body_bytes;  // Once to the stream, and once to the connection.
  }

  void charge_frame() { spend(frame_cost); }
  /// A frame whose bytes go to a backend is free.
  void note_upload_frame() { earn(frame_cost); }
  /// For a request that the client cancels before its reply, as a search box or a map does all the
  /// time. It has cost us little, so its two frames are free up to a rate that no program needs.
  void charge_cancellation() {
    cancellations_paid_until_ = std::max(cancellations_paid_until_, now_) + time_per_cancellation;
    if (cancellations_paid_until_ - now_ > cancellation_burst * time_per_cancellation)
      throw Flood();
    earn(2 * frame_cost);
  }
  /// For a stream that the client's fault makes us reset.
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
  static constexpr Duration time_per_cancellation = 1ms;
  static constexpr std::int64_t cancellation_burst = 1500;

  void earn(std::int64_t amount) { credit_ = std::min(credit_ + amount, max_credit); }
  void spend(std::int64_t amount) {
    credit_ -= amount;
    if (credit_ < 0) throw Flood();
  }

  std::int64_t credit_ = max_credit;
  std::uint64_t window_owed_ = 0;
  TimePoint now_;
  TimePoint credited_at_;
  TimePoint cancellations_paid_until_;
};

}  // namespace baton::protocol
