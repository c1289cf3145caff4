#include "server/net/timeouts.hpp"

#include <set>

#include "tests/unit/support.hpp"

namespace baton::net {
namespace {

using Action = Timeouts::Expiry::Action;
using ipc::CloseReason;

constexpr config::Limits timeout_limits{
    .header_timeout = 10s, .idle_timeout = 75s, .send_timeout = 60s};
// The kernel's progress is seen at the next look, and the first look only takes a measure.
constexpr Duration slack = 2s;

/// Drives one Timeouts as a connection does, with a client that acts at random, and keeps its own
/// record of what has happened.
class TimeoutsModel {
 public:
  explicit TimeoutsModel(std::uint64_t seed) : random_(seed) {}

  Timeouts::Expiry run() {
    for (int step = 0; step < 100'000; ++step) {
      const TimePoint event = now_ + Duration(1 + random_.below(random_.pick(pauses)));
      while (timer_ <= event) {
        now_ = timer_;
        const Timeouts::Expiry expiry = timeouts_.expire(timeout_limits, now_, undelivered_);
        check(expiry);
        if (expiry.action != Action::keep_waiting) return expiry;
        timer_ = timeouts_.deadline(timeout_limits, now_);
        REQUIRE(timer_ > now_);
      }
      now_ = event;
      REQUIRE(now_ <= latest_end());
      act();
    }
    FAIL("the connection never ended");
    return {};
  }

 private:
  static constexpr std::array<std::size_t, 4> pauses{100, 5000, 20'000, 100'000};

  void act() {
    const std::size_t choice = random_.below(20);
    if (choice == 0) return wind_down(random_.below(2) == 0 ? 500ms : 3s);
    if (choice < 10) return deliver();
    if (phase_ == Phase::lingering) return;
    const auto next = static_cast<Phase>(1 + random_.below(6));
    const bool progressed = random_.below(2) == 0;
    if (next != phase_ || progressed) {
      phase_ = next;
      last_progress_ = now_;
      undelivered_ = next >= Phase::sending ? random_.below(3) * 5 : 0;
      is_measured_after_ = now_ + 1s;
    }
    if (timeouts_.enter(next, progressed, now_)) timer_ = timeouts_.deadline(timeout_limits, now_);
  }

  void deliver() {
    if (undelivered_ == 0 || now_ <= is_measured_after_) return;
    --undelivered_;
    last_progress_ = now_;
  }

  void wind_down(Duration grace) {
    timeouts_.wind_down(grace, now_);
    if (!grace_ || grace < *grace_) {
      grace_ = grace;
      wound_down_ = now_;
    }
    if (!timeouts_.watches_delivery()) timer_ = timeouts_.deadline(timeout_limits, now_);
  }

  Duration limit() const {
    if (phase_ == Phase::opening || phase_ == Phase::reading) return timeout_limits.header_timeout;
    return phase_ == Phase::idle ? timeout_limits.idle_timeout : timeout_limits.send_timeout;
  }

  TimePoint grace_end() const {
    return grace_ ? std::max(last_progress_, wound_down_) + *grace_ : TimePoint::max();
  }

  TimePoint latest_end() const {
    if (phase_ == Phase::streaming) return TimePoint::max();
    if (phase_ == Phase::lingering && undelivered_ == 0) return last_progress_ + 2s + slack;
    if (phase_ >= Phase::sending) return last_progress_ + limit() + slack;
    return std::min(last_progress_ + limit(),
                    phase_ == Phase::parked ? TimePoint::max() : grace_end());
  }

  void check(Timeouts::Expiry expiry) const {
    REQUIRE(now_ <= latest_end());
    if (expiry.action == Action::keep_waiting) return;
    if (expiry.action == Action::close) {
      REQUIRE((phase_ == Phase::lingering && undelivered_ == 0));
      REQUIRE((grace_ || now_ >= last_progress_ + 2s));
    } else if (expiry.reason == CloseReason::draining) {
      REQUIRE((!timeouts_.is_busy() && now_ >= grace_end()));
    } else {
      REQUIRE(now_ >= last_progress_ + limit());
      constexpr std::array reasons{CloseReason::header_timeout, CloseReason::idle_timeout,
                                   CloseReason::header_timeout, CloseReason::server_timeout,
                                   CloseReason::system_error,   CloseReason::send_timeout,
                                   CloseReason::send_timeout};
      REQUIRE(expiry.reason == reasons.at(static_cast<std::size_t>(phase_)));
      REQUIRE((expiry.action == Action::abort) == (phase_ >= Phase::sending));
    }
  }

  test::Random random_;
  TimePoint now_{1h};
  Timeouts timeouts_{Phase::opening, now_};
  TimePoint timer_ = timeouts_.deadline(timeout_limits, now_);

  Phase phase_ = Phase::opening;
  TimePoint last_progress_ = now_;
  TimePoint is_measured_after_;
  std::uint64_t undelivered_ = 0;
  std::optional<Duration> grace_;
  TimePoint wound_down_;
};

TEST_CASE("every connection ends on time, never early, and for the reason that its phase gives") {
  std::set<std::pair<Action, CloseReason>> endings;
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    CAPTURE(seed);
    const Timeouts::Expiry expiry = TimeoutsModel(seed).run();
    endings.emplace(expiry.action, expiry.reason);
  }
  CHECK(endings.size() == 6);
}

}  // namespace
}  // namespace baton::net
