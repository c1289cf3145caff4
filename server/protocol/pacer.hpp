#pragma once

#include <algorithm>
#include <cstdint>

#include "core/clock.hpp"

namespace baton::protocol {

/// Holds a body to a number of bytes a second, in steps of a twentieth of that.
class Pacer {
 public:
  Pacer() = default;
  /// 0 is no limit.
  explicit Pacer(std::uint64_t bytes_per_second) : rate_(bytes_per_second) {}

  bool is_limited() const { return rate_ != 0; }
  /// How many bytes may go now. After 0, ask again at resume_at().
  std::uint64_t allowance(TimePoint now) const {
    if (!is_limited()) return UINT64_MAX;
    return now < resume_at_ ? 0 : rate_ / steps_per_second;
  }
  TimePoint resume_at() const { return resume_at_; }

  void spend(std::uint64_t bytes, TimePoint now) {
    if (!is_limited()) return;
    const std::chrono::duration<double> cost(static_cast<double>(bytes) /
                                             static_cast<double>(rate_));
    // A late timer is made up for, but a pause by the client earns no burst.
    resume_at_ = std::max(resume_at_, now - max_credit) +
                 std::chrono::duration_cast<TimePoint::duration>(cost);
  }

 private:
  static constexpr std::uint64_t steps_per_second = 20;
  static constexpr Duration max_credit = 20ms;

  std::uint64_t rate_ = 0;
  TimePoint resume_at_;
};

}  // namespace baton::protocol
