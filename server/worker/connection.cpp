#include "server/worker/connection.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "server/worker/socket_io.hpp"

namespace baton::worker {
namespace {

using protocol::Need;

// Long enough for a request that is already on its way, short enough for a prompt Ctrl-C.
constexpr Duration grace = 500ms;
// Closing with input unread sends a reset, which can destroy the reply (RFC 9112 §9.6).
constexpr Duration linger_time = 2s;
constexpr Duration linger_tick = 250ms;
// A reply this small leaves in one flight, ahead of any reset, so lingering would buy nothing.
constexpr std::uint64_t max_unguarded_reply = 12 * 1024;

constexpr std::size_t max_spare_sessions = 256;
constexpr std::size_t max_spare_session_size = 128 * 1024;

}  // namespace

Connection::Connection(Commons& commons, UniqueFd socket, Client client)
    : commons_(commons),
      socket_(std::move(socket)),
      client_(client),
      timer_(commons.loop.timers(), [this] { wake(); }),
      since_(commons.loop.now()) {
  timer_.start_at(deadline());
  wake();
}

Connection::~Connection() {
  if (scheduled_) std::erase(commons_.ready, this);
  release_session();
  if (!socket_) return;
  // The worker that sent it may not have closed its copy yet.
  if (was_adopted_ && watched_) commons_.loop.unwatch(socket());
  commons_.loop.close_later(std::move(socket_));
}

void Connection::resume(const Traveller& traveller) {
  was_adopted_ = true;
  since_ = traveller.waiting_since;
  if (traveller.was_served) state_ = State::next_request;
  if (!traveller.input.empty()) {
    state_ = State::head;
    take_session();
    session_->receive(traveller.input);
  }
  timer_.start_at(deadline());
}

void Connection::on_ready(std::uint32_t events) {
  if ((events & EPOLLIN) != 0) readable_ = true;
  if ((events & EPOLLRDHUP) != 0) end_announced_ = true;
  if ((events & (EPOLLERR | EPOLLHUP)) != 0) dropped_ = true;
  wake();
}

void Connection::wake() {
  if (std::exchange(scheduled_, true)) return;
  commons_.ready.push_back(this);
  commons_.loop.skip_next_wait();
}

http::Response* Connection::respond(protocol::Exchange& exchange) {
  return commons_.service.respond(exchange, client_, *this);
}

http::Response& Connection::refuse(protocol::Exchange& exchange, int status) {
  return commons_.service.refuse(exchange, client_, status);
}

void Connection::finish(const protocol::Exchange& exchange, std::uint64_t body_bytes_sent) {
  commons_.service.finish(exchange, client_, body_bytes_sent);
}

bool Connection::wants_input() const {
  return readable_ && !input_ended_ && (!session_ || session_->wants_input());
}

void Connection::receive() {
  if (!wants_input() || can_move()) return;
  auto& buffer = commons_.read_buffer;
  const ssize_t count = ::recv(socket(), buffer.data(), buffer.size(), 0);
  if (count <= 0) {
    readable_ = false;
    input_ended_ = count == 0 || errno != EAGAIN;
    return;
  }
  // After a short read the socket is empty, and epoll will tell of more.
  readable_ = count == std::ssize(buffer) || end_announced_;
  if (state_ == State::lingering) return;
  take_session();
  session_->receive({buffer.data(), static_cast<std::size_t>(count)});
}

void Connection::take_session() {
  if (session_) return;
  if (commons_.spare_sessions.empty()) {
    session_ = std::make_unique<protocol::Http1Session>(commons_.limits.header_size);
    return;
  }
  session_ = std::move(commons_.spare_sessions.back());
  commons_.spare_sessions.pop_back();
}

void Connection::release_session() {
  if (!session_) return;
  session_->reset(*this);
  if (commons_.spare_sessions.size() < max_spare_sessions &&
      session_->buffer_size() <= max_spare_session_size) {
    commons_.spare_sessions.push_back(std::move(session_));
  }
  session_.reset();
}

Connection::Outcome Connection::serve() {
  scheduled_ = false;
  if (dropped_) return Outcome::finished;
  Outcome outcome = Outcome::unchanged;
  if (session_) {
    outcome = exchange();
  } else if (input_ended_) {
    outcome = Outcome::finished;
  }
  if (outcome == Outcome::unchanged && !timer_.running()) outcome = time_out();
  if (outcome == Outcome::finished) return outcome;
  if (can_move()) return Outcome::can_move;
  if (!ensure_watched()) return Outcome::finished;
  if (wants_input()) wake();
  return outcome;
}

/// Answers what has arrived, sends what it can, and settles what to wait for next.
Connection::Outcome Connection::exchange() {
  OutputQueue& output = session_->output();
  if (output.empty()) {
    const bool too_much_to_move = session_->unanswered_input() && !can_move();
    session_->set_mode(mode_ == Mode::hold && too_much_to_move ? Mode::normal : mode_);
    session_->answer(*this);
  }
  const Need need = session_->need();
  const std::uint64_t sent_before = output.sent();
  const bool can_close_at_once = need == Need::close_now && output.size() <= max_unguarded_reply &&
                                 !is_busy() && !readable_ && mode_ != Mode::wind_down;
  const Sent sent = send_output(socket(), output, can_close_at_once);
  if (sent == Sent::failed) return Outcome::finished;
  const bool progressed = output.sent() != sent_before;
  session_->report_sent(*this);

  if (sent == Sent::some || (sent == Sent::all && need == Need::turn)) wake();
  if (sent != Sent::all) return wait_for(State::sending, progressed);
  if (can_close_at_once) return Outcome::finished;
  if (need == Need::close || need == Need::close_now) return start_closing();
  if (need == Need::wakeup) return wait_for(State::parked, progressed);
  if (need != Need::turn && input_ended_) return Outcome::finished;
  if (need != Need::request) return wait_for(State::head, progressed);
  release_session();
  const bool is_new = state_ == State::first_request && !progressed;
  return wait_for(is_new ? State::first_request : State::next_request, progressed);
}

Connection::Outcome Connection::wait_for(State state, bool progressed) {
  if (state == state_ && !progressed) return Outcome::unchanged;
  state_ = state;
  since_ = commons_.loop.now();
  last_unacknowledged_ = -1;
  timer_.start_at(deadline());
  return Outcome::progressed;
}

TimePoint Connection::deadline() const {
  const config::Limits& limits = commons_.limits;
  const TimePoint now = commons_.loop.now();
  if (state_ == State::parked) return since_ + limits.send_timeout;
  // These two look at the socket now and then, since epoll is silent about slow progress.
  if (state_ == State::sending) return now + std::min<Duration>(limits.send_timeout / 4 + 1ms, 2s);
  if (state_ == State::lingering) return now + linger_tick;
  const TimePoint end =
      since_ + (state_ == State::next_request ? limits.idle_timeout : limits.header_timeout);
  return mode_ == Mode::wind_down ? std::min(end, now + grace) : end;
}

Connection::Outcome Connection::start_closing() {
  release_session();
  ::shutdown(socket(), SHUT_WR);
  return input_ended_ ? Outcome::finished : wait_for(State::lingering, true);
}

Connection::Outcome Connection::time_out() {
  if (state_ == State::head || state_ == State::parked) {
    session_->time_out(*this);
    wake();
    return wait_for(State::sending, true);
  }
  if (state_ == State::first_request || state_ == State::next_request) {
    return unacknowledged_bytes(socket()) == 0 ? Outcome::finished : start_closing();
  }
  const bool progressed = peer_took_bytes();
  const auto waited = commons_.loop.now() - since_;
  const bool delivered = state_ == State::lingering && last_unacknowledged_ == 0;
  if (delivered && (waited >= linger_time || mode_ != Mode::normal)) return Outcome::finished;
  if (!delivered && waited >= commons_.limits.send_timeout) {
    discard_on_close(socket());
    return Outcome::finished;
  }
  timer_.start_at(deadline());
  return progressed ? Outcome::progressed : Outcome::unchanged;
}

bool Connection::peer_took_bytes() {
  const int unacknowledged = unacknowledged_bytes(socket());
  if (std::exchange(last_unacknowledged_, unacknowledged) == unacknowledged) return false;
  since_ = commons_.loop.now();
  return true;
}

/// A connection that is answered and closed in its first turn never costs an epoll call.
bool Connection::ensure_watched() {
  if (watched_) return true;
  try {
    commons_.loop.watch(socket(), EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, *this);
    watched_ = true;
  } catch (const std::runtime_error&) {
    return false;  // The kernel is out of memory for watches, so this client has to go.
  }
  return true;
}

bool Connection::can_move() const {
  if (mode_ != Mode::hold || state_ == State::lingering) return false;
  if (!session_) return true;
  const auto input = session_->unanswered_input();
  return input && input->size() <= max_handover_input;
}

void Connection::prepare_to_move() {
  mode_ = Mode::hold;
  wake();
}

Traveller Connection::depart() {
  if (watched_) commons_.loop.unwatch(socket());
  return {.socket = std::move(socket_),
          .input = std::string(session_ ? *session_->unanswered_input() : ""),
          .waiting_since = since_,
          .was_served = state_ != State::first_request};
}

void Connection::wind_down() {
  if (std::exchange(mode_, Mode::wind_down) == Mode::wind_down) return;
  timer_.start_at(deadline());
  wake();
}

void Connection::drop() {
  dropped_ = true;
  wake();
}

}  // namespace baton::worker
