#include <algorithm>

#include "server/worker/connection.hpp"

namespace baton::worker {
namespace {

// Long enough for a request that is already on its way, short enough for a prompt Ctrl-C.
constexpr Duration short_grace = 500ms;
// After a reload nobody is waiting, and a client that finds TLS closed needs a new handshake.
constexpr Duration tls_grace = 3s;

// Closing with input unread sends a reset, which can destroy the reply (RFC 9112 §9.6).
constexpr Duration linger_time = 2s;
constexpr Duration linger_tick = 250ms;
constexpr Duration max_sending_tick = 1s;

}  // namespace

Connection::Outcome Connection::wait_for(State state, bool progressed) {
  const bool is_unchanged = state == state_ && !progressed;
  if (!is_unchanged) {
    state_ = state;
    since_ = commons_.loop.now();
    last_unacknowledged_ = -1;
  }
  if (!is_unchanged || state == State::timed) timer_.start_at(deadline());
  return is_unchanged ? Outcome::unchanged : Outcome::progressed;
}

TimePoint Connection::deadline() const {
  const config::Limits& limits = commons_.limits;
  const TimePoint now = commons_.loop.now();
  if (state_ == State::parked) return since_ + limits.send_timeout;
  if (state_ == State::timed) return session_->next_deadline();
  // These two look at the socket now and then, since epoll is silent about slow progress.
  if (state_ == State::sending)
    return now + std::min(limits.send_timeout / 4 + 1ms, max_sending_tick);
  if (state_ == State::lingering) return now + linger_tick;
  const TimePoint end =
      since_ + (state_ == State::next_request ? limits.idle_timeout : limits.header_timeout);
  return mode_ == Mode::wind_down ? std::min(end, now + grace()) : end;
}

Duration Connection::grace() const {
  return transport_.expects_tls() && !commons_.is_stopping ? tls_grace : short_grace;
}

Connection::Outcome Connection::time_out() {
  if (state_ == State::sending || state_ == State::lingering) return check_delivery();
  if (session_) {
    session_->time_out(*this);
    wake();
    return wait_for(State::sending, true);
  }
  if (transport_.unacknowledged() > 0) return start_closing();
  transport_.shut_down();
  return Outcome::finished;
}

Connection::Outcome Connection::check_delivery() {
  const int unacknowledged = transport_.unacknowledged();
  const int before = std::exchange(last_unacknowledged_, unacknowledged);
  const bool progressed = before >= 0 && before != unacknowledged;
  if (progressed) since_ = commons_.loop.now();
  const auto waited = commons_.loop.now() - since_;
  const bool delivered = state_ == State::lingering && unacknowledged == 0;
  if (delivered && (waited >= linger_time || mode_ != Mode::normal)) return Outcome::finished;
  if (!delivered && before >= 0 && waited >= commons_.limits.send_timeout) {
    transport_.discard_on_close();
    return Outcome::finished;
  }
  timer_.start_at(deadline());
  return progressed ? Outcome::progressed : Outcome::unchanged;
}

}  // namespace baton::worker
