#include "server/net/timeouts.hpp"

#include <algorithm>
#include <utility>

#include "core/invariant.hpp"

namespace baton::net {
namespace {

using Action = Timeouts::Expiry::Action;
using ipc::CloseReason;

// Closing with input unread sends a reset, which can destroy the reply (RFC 9112 §9.6).
constexpr Duration linger_time = 2s;
// epoll is silent about slow progress, so these phases look at the socket now and then.
constexpr Duration linger_tick = 250ms;
constexpr Duration max_sending_tick = 1s;

}  // namespace

bool Timeouts::enter(Phase phase, bool progressed, TimePoint now) {
  if (phase == phase_ && !progressed) return phase == Phase::streaming;
  invariant(phase != Phase::opening, "a connection opens only once");
  invariant(phase_ != Phase::lingering, "a connection that lingers can only close");
  phase_ = phase;
  since_ = now;
  last_undelivered_ = unmeasured;
  return true;
}

/// A second call renews no grace, unless it is a shorter one.
void Timeouts::wind_down(Duration grace, TimePoint now) {
  if (winding_down_since_ != TimePoint::max() && grace >= grace_) return;
  winding_down_since_ = now;
  grace_ = grace;
}

std::optional<Duration> Timeouts::grace() const {
  return winding_down_since_ == TimePoint::max() ? std::nullopt : std::optional(grace_);
}

TimePoint Timeouts::request_deadline(const config::Limits& limits) const {
  return since_ + (phase_ == Phase::idle ? limits.idle_timeout : limits.header_timeout);
}

TimePoint Timeouts::deadline(const config::Limits& limits, TimePoint now) const {
  switch (phase_) {
    case Phase::opening:
    case Phase::idle:
    case Phase::reading:
      if (!grace()) return request_deadline(limits);
      return std::min(request_deadline(limits), std::max(since_, winding_down_since_) + grace_);
    case Phase::parked:
      return since_ + limits.send_timeout;
    case Phase::streaming:
      return TimePoint::max();
    case Phase::sending:
      return now + std::min(limits.send_timeout / 4 + 1ms, max_sending_tick);
    case Phase::lingering:
      return now + linger_tick;
  }
  fail_invariant("every phase has a deadline");
}

Timeouts::Expiry Timeouts::expire(const config::Limits& limits, TimePoint now,
                                  std::uint64_t undelivered) {
  if (watches_delivery()) return check_delivery(limits, now, undelivered);
  if (now < deadline(limits, now)) return {};
  if (phase_ == Phase::parked) return {Action::give_up, CloseReason::server_timeout};
  if (now < request_deadline(limits)) return {Action::give_up, CloseReason::draining};
  return {Action::give_up,
          phase_ == Phase::idle ? CloseReason::idle_timeout : CloseReason::header_timeout};
}

Timeouts::Expiry Timeouts::check_delivery(const config::Limits& limits, TimePoint now,
                                          std::uint64_t undelivered) {
  const std::uint64_t before = std::exchange(last_undelivered_, undelivered);
  if (before != unmeasured && before != undelivered) since_ = now;
  if (phase_ == Phase::lingering && undelivered == 0) {
    return {now - since_ >= linger_time || grace() ? Action::close : Action::keep_waiting};
  }
  if (before == unmeasured || now - since_ < limits.send_timeout) return {};
  return {Action::abort, CloseReason::send_timeout};
}

}  // namespace baton::net
