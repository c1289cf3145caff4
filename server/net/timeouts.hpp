#pragma once

#include <cstdint>
#include <optional>

#include "config/config.hpp"
#include "server/ipc/close_reason.hpp"

namespace baton::net {

/// What a connection waits for. docs/architecture.md has the table.
enum class Phase : std::uint8_t {
  opening,    // The first request, and the TLS handshake before it.
  idle,       // The next request.
  reading,    // The rest of a head.
  parked,     // The disk or a background job.
  streaming,  // A deadline that the session keeps.
  sending,    // Room in the socket, or its next turn.
  lingering,  // The client's close, or the delivery of the last bytes.
};

/// One connection's phase, and when it ends. Events and the time go in and decisions come out, so
/// it can be tested with no socket and no clock.
class Timeouts {
 public:
  struct Expiry {
    enum class Action : std::uint8_t {
      keep_waiting,
      give_up,  // Say what is owed, and close gracefully.
      close,    // All is delivered.
      abort,    // Discard what is not.
    };

    Action action = Action::keep_waiting;
    ipc::CloseReason reason{};  // For give_up and abort.
  };

  Timeouts(Phase phase, TimePoint since) : since_(since), phase_(phase) {}

  Phase phase() const { return phase_; }
  /// When the phase began, or last saw progress.
  TimePoint since() const { return since_; }
  /// Whether a response is under way.
  bool is_busy() const { return phase_ >= Phase::parked && phase_ != Phase::lingering; }
  /// Whether expire() has a use for the count of undelivered bytes.
  bool watches_delivery() const { return phase_ >= Phase::sending; }

  /// Returns whether that moves the deadline.
  bool enter(Phase phase, bool progressed, TimePoint now);
  /// From now on it waits no longer than `grace` for a request, and not at all for a close.
  void wind_down(Duration grace, TimePoint now);
  /// Nothing unless it winds down.
  std::optional<Duration> grace() const;

  /// When to call expire(). In the streaming phase the session's deadline applies instead.
  TimePoint deadline(const config::Limits& limits, TimePoint now) const;
  Expiry expire(const config::Limits& limits, TimePoint now, std::uint64_t undelivered);

 private:
  static constexpr std::uint64_t unmeasured = UINT64_MAX;

  TimePoint request_deadline(const config::Limits& limits) const;
  Expiry check_delivery(const config::Limits& limits, TimePoint now, std::uint64_t undelivered);

  TimePoint since_;
  TimePoint winding_down_since_ = TimePoint::max();
  Duration grace_{};
  std::uint64_t last_undelivered_ = unmeasured;
  Phase phase_;
};

}  // namespace baton::net
