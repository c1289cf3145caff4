#include "server/net/connection.hpp"

#include <algorithm>

#include "core/invariant.hpp"

namespace baton::net {
namespace {

using ipc::Closed;
using ipc::CloseReason;
using protocol::Mode;
using protocol::Need;

// A reply this small leaves in one flight, ahead of any reset, so lingering would buy nothing.
constexpr std::size_t max_unguarded_reply = 12 * 1024;
// Requests are read even while a download fills the socket. But some TLS messages ask for an
// answer, so a client that never reads could grow the backlog without end.
constexpr std::size_t max_backlog_for_input = protocol::max_batch_bytes;

}  // namespace

Connection::Connection(const Dependencies& worker, UniqueFd socket, Client client)
    : ConnectionBase(worker, std::move(client)),
      socket_(worker.loop, std::move(socket), *this),
      preface_(std::make_unique<Preface>(client_.endpoint->expects_proxy_header)),
      transport_(worker.transports.open_plain(socket_)),
      timeouts_(Phase::opening, worker.loop.now()),
      timer_(worker.loop.timers(),
             [this] {
               // A send may still show that the file has changed or the client has gone.
               socket_.retry_output();
               wake();
             }),
      charge_(worker.memory.charge(0)) {
  set_timer();
  wake();
}

Connection::~Connection() {
  leave_run_queue();
  if (session_ && session_->abandon(undelivered())) socket_.reset_on_close();
}

void Connection::resume(const ipc::HandedOver& handed_over) {
  socket_.note_shared();
  Phase phase = handed_over.was_served ? Phase::idle : Phase::opening;
  if (!handed_over.input.empty()) {
    phase = Phase::reading;
    open_session({});
    session_->receive(handed_over.input, worker_.loop.now());
  }
  preface_.reset();
  if (phase == Phase::opening)
    preface_ = std::make_unique<Preface>(handed_over.awaits_proxy_header);
  timeouts_ = Timeouts(phase, handed_over.waiting_since);
  set_timer();
}

void Connection::use(std::shared_ptr<const Endpoint> endpoint) {
  invariant(endpoint->purpose == client_.endpoint->purpose, "a connection keeps its protocol");
  if (tls::Stream* tls = transport_->tls()) {
    tls->use_hosts(endpoint->hosts);
    if (client_.tls) client_.tls->site = &tls->site();
  }
  client_.endpoint = std::move(endpoint);
  if (!timeouts_.watches_delivery()) set_timer();  // The limits may have changed.
}

bool Connection::wants_input() const {
  return socket_.may_have_input() && (!session_ || session_->wants_input()) &&
         transport_->backlog() < max_backlog_for_input;
}

bool Connection::is_handshaking() const {
  if (session_ || client_.endpoint->purpose != config::Purpose::https) return false;
  const tls::Stream* tls = transport_->tls();
  return (tls == nullptr || !tls->is_established()) && (wants_input() || can_resume_handshake());
}

bool Connection::can_resume_handshake() const {
  return !session_ && timeouts_.phase() == Phase::parked && transport_->tls() != nullptr &&
         transport_->tls()->can_resume();
}

void Connection::receive() {
  if (can_resume_handshake()) return deliver({});
  if (!wants_input() || can_be_handed_over()) return;
  const std::string_view received = socket_.receive(worker_.transports.read_buffer());
  if (received.empty() || timeouts_.phase() == Phase::lingering) return;
  preface_ ? read_preface(received) : deliver(received);
}

void Connection::read_preface(std::string_view received) {
  using Next = Preface::Next;
  const Endpoint& endpoint = *client_.endpoint;
  const bool is_tls_port = endpoint.purpose == config::Purpose::https;
  Preface::Result result{Next::error, "the peer is not among trusted_proxies"};
  if (!preface_->awaits_proxy_header() || any_contains(endpoint.trusted_proxies, client_.address)) {
    result = preface_->read(received, is_tls_port);
  }
  if (result.client) client_.address = *result.client;
  if (result.next == Next::more) return;
  if (result.next == Next::error) {
    report_close(Closed::connection, CloseReason::proxy_error, result.rest);
    return socket_.give_up();
  }
  if (result.next == Next::tls) {
    transport_ = worker_.transports.open_tls(socket_, endpoint);
    transport_->tls()->introduce(*this, client_.address);
  } else if (result.next == Next::http2) {
    open_session("h2");
  } else if (is_tls_port) {
    // Plain HTTP on a TLS port gets one explanation.
    report_close(Closed::connection, CloseReason::tls_error, "the client speaks plain HTTP");
    mode_ = Mode::wind_down;
  }
  deliver(result.rest);
  preface_.reset();
}

void Connection::deliver(std::string_view received) {
  const auto [bytes, error] = transport_->decode(received);
  if (!error.empty()) {
    report_close(Closed::connection, CloseReason::tls_error, error);
    return release_session();  // Nothing more can be encrypted.
  }
  if (const tls::Stream* tls = transport_->tls(); tls != nullptr && !client_.tls) {
    // The wait for a certificate is not the client's doing, so header_timeout starts anew after it.
    if (tls->is_paused() || timeouts_.phase() == Phase::parked) {
      enter(tls->is_paused() ? Phase::parked : Phase::reading, false);
    }
  }
  if (bytes.empty()) return;
  if (const tls::Stream* tls = transport_->tls(); tls != nullptr && !client_.tls) {
    client_.tls = Handshake::of(*tls);
    open_session(tls->protocol());
  }
  if (!session_) open_session({});
  session_->receive(bytes, worker_.loop.now());
}

void Connection::open_session(std::string_view protocol) {
  session_ = worker_.sessions.open(protocol, *this);
}

void Connection::release_session() {
  if (!session_) return;
  session_->abandon(0);
  worker_.sessions.put_back(std::move(session_));
}

Connection::Outcome Connection::serve() {
  begin_turn();
  if (session_ && !socket_.is_broken()) {
    session_->answer({.now = worker_.loop.now(),
                      .mode = mode_,
                      .grace = timeouts_.grace().value_or(0s),
                      .input_ended = socket_.input_ended(),
                      .max_pipelined = max_pipelined_});
  }
  if (!send() || (!timer_.running() && !time_out())) return Outcome::closed;
  if (can_be_handed_over()) return Outcome::can_be_handed_over;
  socket_.watch();
  if (wants_input()) ask_for_another_turn();
  count_memory();
  return Outcome::open;
}

void Connection::fail(std::string_view cause) {
  report_close(Closed::connection, CloseReason::system_error, cause);
  socket_.give_up();
}

bool Connection::send() {
  if (!session_) {
    transport_->flush();
    return !socket_.is_broken() && !socket_.input_ended();
  }
  OutputQueue& output = session_->output();
  const std::uint64_t sent_before = output.sent();
  const bool is_last = session_->need() == Need::close_now &&
                       output.size() <= max_unguarded_reply && !timeouts_.is_busy() &&
                       !socket_.may_have_input() && mode_ != Mode::wind_down;
  transport_->send(*session_, is_last);
  // Even if the client is gone, or the whole replies before that would be taken as cut short.
  const bool progressed = session_->report_sent();
  if (socket_.is_broken()) return false;
  if (socket_.is_full()) {
    output.shrink_to_fit();
    enter(Phase::sending, output.sent() != sent_before);
    return true;
  }
  if (!is_last) return settle(session_->need(), progressed);
  release_session();
  return false;
}

/// With all output sent, decides what to wait for next.
bool Connection::settle(Need need, bool progressed) {
  invariant(session_->output().empty(), "a socket that is not full has taken all output");
  switch (need) {
    case Need::request:
      if (session_->is_stateless_when_idle()) release_session();
      if (progressed || timeouts_.phase() != Phase::opening) enter(Phase::idle, progressed);
      return true;
    case Need::rest_of_head:
      enter(Phase::reading, progressed);
      return true;
    case Need::turn:
      if (max_pipelined_ < protocol::max_batch_requests) max_pipelined_ *= 2;
      ask_for_another_turn();
      enter(Phase::sending, progressed);
      return true;
    case Need::wakeup:
      enter(Phase::parked, progressed);
      return true;
    case Need::time:
      enter(Phase::streaming, progressed);
      return true;
    case Need::close:
    case Need::close_now:
      return start_closing();
    case Need::abort:
      return false;
  }
  fail_invariant("every need has a phase");
}

bool Connection::start_closing() {
  release_session();
  transport_->shut_down();
  enter(Phase::lingering, true);
  return !socket_.input_ended();
}

bool Connection::time_out() {
  using Action = Timeouts::Expiry::Action;
  const auto [action, reason] = timeouts_.expire(worker_.limits, worker_.loop.now(),
                                                 timeouts_.watches_delivery() ? undelivered() : 0);
  if (action == Action::close) return false;
  if (action == Action::keep_waiting) {
    set_timer();
    return true;
  }
  if (reason != CloseReason::draining) report_close(Closed::connection, reason, {});
  if (action == Action::abort) {
    socket_.reset_on_close();
    return false;
  }
  if (!session_) {
    const bool is_delivered = undelivered() == 0;
    return start_closing() && !is_delivered;
  }
  session_->time_out();
  enter(Phase::sending, true);
  wake();
  return true;
}

void Connection::enter(Phase phase, bool progressed) {
  if (timeouts_.enter(phase, progressed, worker_.loop.now())) set_timer();
}

void Connection::set_timer() {
  const TimePoint now = worker_.loop.now();
  timer_.start_at(timeouts_.phase() == Phase::streaming && session_
                      ? std::min(session_->next_deadline(), now + worker_.limits.send_timeout)
                      : timeouts_.deadline(worker_.limits, now));
}

void Connection::count_memory() {
  charge_.resize(transport_->memory_size() + (session_ ? session_->memory_size() : 0));
}

Candidate Connection::as_candidate() const {
  using Activity = Candidate::Activity;
  const protocol::Holdings held = session_ ? session_->holdings() : protocol::Holdings();
  Activity activity = timeouts_.is_busy() ? Activity::sending : Activity::idle;
  // An idle one that is in the run queue may have a request that we have not yet read.
  if (held.waits_for_server || (activity == Activity::idle && is_in_run_queue())) {
    activity = Activity::waiting;
  }
  return {activity, std::chrono::floor<Duration>(worker_.loop.now() - timeouts_.since()),
          charge_.size() + held.body_memory, held.files};
}

bool Connection::can_be_handed_over() const {
  return mode_ == Mode::hand_over && timeouts_.phase() != Phase::lingering &&
         (!session_ || session_->input_to_hand_over());
}

bool Connection::is_movable() const {
  return client_.endpoint->purpose != config::Purpose::https && !winds_down() &&
         (!preface_ || !preface_->is_midway()) && (!session_ || session_->is_stateless_when_idle());
}

void Connection::prepare_hand_over() {
  invariant(is_movable(), "only a connection whose state can move is handed over");
  mode_ = Mode::hand_over;
  wake();
}

ipc::HandedOver Connection::hand_over() {
  std::string input(session_ ? session_->input_to_hand_over().value() : "");
  release_session();
  return {.socket = socket_.release(),
          .client = client_.address,
          .input = std::move(input),
          .waiting_since = timeouts_.since(),
          .was_served = timeouts_.phase() != Phase::opening,
          .awaits_proxy_header = preface_ && preface_->awaits_proxy_header()};
}

void Connection::wind_down(Duration grace) {
  if (!winds_down()) report_close(Closed::connection, CloseReason::draining, {});
  mode_ = Mode::wind_down;
  timeouts_.wind_down(grace, worker_.loop.now());
  if (!timeouts_.watches_delivery()) set_timer();
  wake();
}

}  // namespace baton::net
