#include "server/worker/connection.hpp"

#include <algorithm>

namespace baton::worker {
namespace {

using protocol::Need;

// A reply this small leaves in one flight, ahead of any reset, so lingering would buy nothing.
constexpr std::uint64_t max_unguarded_reply = 12 * 1024;

// Keeping them saves two allocations a request, which is worth 8 MiB but not more.
constexpr std::size_t max_with_tls_buffers = 256;
constexpr std::size_t max_spare_sessions = 256;
constexpr std::size_t max_spare_session_size = 64 * 1024;

}  // namespace

Connection::Connection(Commons& commons, UniqueFd socket, Client client)
    : commons_(commons),
      transport_(std::move(socket)),
      client_(client),
      timer_(commons.loop.timers(), [this] { wake(); }),
      since_(commons.loop.now()) {
  ++commons.count;
  if (client.endpoint->purpose == config::Purpose::https) {
    transport_.expect_tls(
        commons.service.tls(), client.endpoint->hosts,
        commons.count <= max_with_tls_buffers ? tls::Buffers::kept : tls::Buffers::released);
  }
  timer_.start_at(deadline());
  wake();
}

Connection::~Connection() {
  --commons_.count;
  dropped_ = true;
  if (scheduled_ && std::erase(commons_.ready, this) == 0) std::erase(commons_.unfinished, this);
  release_session();
  set_held_bytes(0);
  if (socket() < 0) return;
  // The worker that sent it may not have closed its copy yet.
  if (was_adopted_ && watched_) commons_.loop.unwatch(socket());
  commons_.loop.close_later(transport_.take_socket());
}

void Connection::resume(const ipc::HandedOver& traveller) {
  was_adopted_ = true;
  since_ = traveller.waiting_since;
  if (traveller.was_served) state_ = State::next_request;
  if (!traveller.input.empty()) {
    state_ = State::head;
    take_session();
    session_->receive(traveller.input, commons_.loop.now());
  }
  timer_.start_at(deadline());
}

void Connection::on_ready(std::uint32_t events) {
  transport_.note_events(events);
  if ((events & (EPOLLERR | EPOLLHUP)) != 0) dropped_ = true;
  wake();
}

void Connection::wake() {
  if (std::exchange(scheduled_, true)) return;
  commons_.ready.push_back(this);
  commons_.loop.skip_next_wait();
}

void Connection::requeue() {
  if (!std::exchange(scheduled_, true)) commons_.unfinished.push_back(this);
}

http::Response* Connection::respond(http::Exchange& exchange) {
  return commons_.service.respond(exchange, client_, *this);
}

http::Response& Connection::refuse(http::Exchange& exchange, int status) {
  return commons_.service.refuse(exchange, client_, status);
}

void Connection::finish(const http::Exchange& exchange, std::uint64_t body_bytes_sent) {
  // With HTTP/2, there is no telling which stream the kernel's bytes belong to.
  if (dropped_ && !is_http2_ && body_bytes_sent > 0) body_bytes_sent = cut_short(body_bytes_sent);
  commons_.service.finish(exchange, client_, body_bytes_sent);
}

/// The kernel may hold megabytes of an unfinished body, and would keep them long after the close.
/// Returns how many of the bytes that it was given have arrived.
std::uint64_t Connection::cut_short(std::uint64_t body_bytes_sent) {
  const auto undelivered = static_cast<std::uint64_t>(transport_.unacknowledged());
  if (undelivered > body_bytes_sent) return 0;  // An earlier reply may be among them.
  transport_.discard_on_close();
  return body_bytes_sent - undelivered;
}

Connection::Read Connection::read_if_warm(const Piece& slice, std::span<char> buffer) {
  if (commons_.transport.reader.warm_size(slice, buffer.size()) < buffer.size()) return Read::cold;
  return files::BodyReader::read(slice, buffer) ? Read::done : Read::failed;
}

bool Connection::wants_input() const {
  return transport_.has_input() && (!session_ || session_->wants_input());
}

void Connection::receive() {
  if (!wants_input() || can_move()) return;
  const std::string_view bytes = transport_.receive(commons_.transport);
  if (bytes.empty()) return;
  if (!session_) take_session();
  session_->receive(bytes, commons_.loop.now());
  // At once, so that one batch of reads cannot overshoot the worker's memory budget.
  if (bytes.size() > 4096) set_held_bytes(held_bytes_ + bytes.size());
}

protocol::Http1Session* Connection::http1() const {
  return is_http2_ ? nullptr : static_cast<protocol::Http1Session*>(session_.get());
}

void Connection::take_session() {
  if (const tls::Stream* tls = transport_.tls(); tls != nullptr && client_.tls_site == nullptr) {
    client_.tls_site = tls->site();
    client_.sent_sni = tls->sent_sni();
    is_http2_ = tls->speaks_http2();
  }
  // Plain HTTP on a TLS port gets one explanation.
  if (client_.is_plain_on_tls_port()) mode_ = Mode::wind_down;
  if (is_http2_) {
    session_ = std::make_unique<protocol::Http2Session>(commons_.limits, commons_.http2_spares);
  } else if (commons_.spare_sessions.empty()) {
    session_ = std::make_unique<protocol::Http1Session>(commons_.limits.header_size);
  } else {
    session_ = std::move(commons_.spare_sessions.back());
    commons_.spare_sessions.pop_back();
  }
}

void Connection::release_session() {
  if (!session_) return;
  session_->abandon(*this);
  if (!is_http2_ && commons_.spare_sessions.size() < max_spare_sessions &&
      session_->buffer_size() <= max_spare_session_size) {
    commons_.spare_sessions.emplace_back(static_cast<protocol::Http1Session*>(session_.release()));
  }
  session_.reset();
}

std::uint64_t Connection::answer() {
  scheduled_ = false;
  if (dropped_ || !session_) return 0;
  const bool too_much_to_move = mode_ == Mode::hold && http1()->unanswered_input() && !can_move();
  session_->answer(*this, {.now = commons_.loop.now(),
                           .mode = too_much_to_move ? Mode::normal : mode_,
                           .grace = grace(),
                           .is_frugal = commons_.transport.is_frugal});
  return session_->output().size();
}

Connection::Outcome Connection::serve() {
  if (dropped_) return Outcome::finished;
  Outcome outcome = Outcome::unchanged;
  if (session_) {
    outcome = send();
  } else if (transport_.flush() == Sent::failed || transport_.input_ended()) {
    outcome = Outcome::finished;
  }
  if (outcome == Outcome::unchanged && !timer_.running()) outcome = time_out();
  if (outcome == Outcome::finished) return outcome;
  if (can_move()) return Outcome::can_move;
  if (!ensure_watched()) return Outcome::finished;
  if (wants_input()) requeue();
  set_held_bytes(transport_.buffer_size() + (session_ ? session_->buffer_size() : 0));
  return outcome;
}

Connection::Outcome Connection::send() {
  const Need need = session_->need();
  OutputQueue& output = session_->output();
  const std::uint64_t sent_before = output.sent();
  const bool can_close_at_once = need == Need::close_now && output.size() <= max_unguarded_reply &&
                                 !is_busy() && !transport_.may_have_input() &&
                                 mode_ != Mode::wind_down;
  const Sent sent = transport_.send(output, can_close_at_once, commons_.transport, *this);
  // Even after a failure, or the whole replies before it would be taken as cut short.
  const bool progressed = session_->report_sent(*this);
  if (sent == Sent::failed) return Outcome::finished;

  if (sent == Sent::some) requeue();
  if (sent != Sent::all) return wait_for(State::sending, output.sent() != sent_before);
  return can_close_at_once ? Outcome::finished : settle(need, progressed);
}

/// With all output sent, decides what to wait for next.
Connection::Outcome Connection::settle(Need need, bool progressed) {
  if (need == Need::close || need == Need::close_now) return start_closing();
  if (need == Need::wakeup) return wait_for(State::parked, progressed);
  if (need == Need::turn) {
    requeue();
    return wait_for(is_http2_ ? State::timed : State::head, progressed);
  }
  // Only HTTP/1 can go on without hearing from the client.
  if (transport_.input_ended() && (need != Need::time || is_http2_)) return start_closing();
  if (need == Need::time) return wait_for(State::timed, progressed);
  if (need == Need::rest_of_head) return wait_for(State::head, progressed);
  if (!is_http2_) release_session();
  const bool is_new = state_ == State::first_request && !progressed;
  return wait_for(is_new ? State::first_request : State::next_request, progressed);
}

Connection::Outcome Connection::start_closing() {
  release_session();
  transport_.shut_down();
  return transport_.input_ended() ? Outcome::finished : wait_for(State::lingering, true);
}

/// A connection that is answered and closed in its first turn never costs an epoll call, and most
/// others never have to hear that they can write.
bool Connection::ensure_watched() try {
  const bool needs_output =
      !watches_output_ && (state_ == State::sending || transport_.has_backlog());
  if (watched_ && !needs_output) return true;
  const std::uint32_t events = EPOLLIN | EPOLLRDHUP | EPOLLET | (needs_output ? EPOLLOUT : 0U);
  watched_ ? commons_.loop.change_events(socket(), events)
           : commons_.loop.watch(socket(), events, *this);
  watched_ = true;
  watches_output_ = needs_output;
  return true;
} catch (const std::runtime_error&) {
  return false;  // The kernel is out of memory for watches, so this client has to go.
}

void Connection::set_held_bytes(std::size_t bytes) {
  commons_.held_bytes -= held_bytes_;
  held_bytes_ = static_cast<std::uint32_t>(std::min<std::size_t>(bytes, UINT32_MAX));
  commons_.held_bytes += held_bytes_;
}

bool Connection::can_move() const {
  if (mode_ != Mode::hold || state_ == State::lingering) return false;
  if (!session_) return true;
  const auto input = http1()->unanswered_input();
  return input && input->size() <= ipc::max_handover_input;
}

void Connection::prepare_to_move() {
  mode_ = Mode::hold;
  wake();
}

ipc::HandedOver Connection::depart() {
  if (watched_) commons_.loop.unwatch(socket());
  return {.socket = transport_.take_socket(),
          .input = std::string(session_ ? *http1()->unanswered_input() : ""),
          .waiting_since = since_,
          .was_served = state_ != State::first_request};
}

void Connection::wind_down() {
  // A second call renews no grace, unless it is for a stop, whose grace is shorter.
  if (std::exchange(mode_, Mode::wind_down) == Mode::wind_down && !commons_.is_stopping) return;
  timer_.start_at(deadline());
  wake();
}

void Connection::drop() {
  dropped_ = true;
  set_held_bytes(0);
  wake();
}

}  // namespace baton::worker
