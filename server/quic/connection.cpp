#include "server/quic/connection.hpp"

#include <algorithm>

namespace baton::quic {
namespace {

using ipc::CloseReason;
using protocol::http3::ErrorCode;

// What OpenSSL holds for the keys of a connection, and for a handshake.
constexpr std::size_t memory_of_keys = 8 * 1024;
constexpr std::size_t memory_of_handshake = 64 * 1024;
// So much may wait behind what the path takes now, so that frames are not tiny.
constexpr std::size_t queued_ahead = 32 * 1024;
// The unacknowledged bytes of one connection: 1.3 Gbit/s at 100 ms, and 5 Mbit/s if memory is
// short.
constexpr std::size_t max_outstanding = 16 * 1024 * 1024;
constexpr std::size_t least_outstanding = 64 * 1024;

Closure of_http3(ErrorCode code, std::optional<CloseReason> reason, std::string_view detail = {}) {
  return {Closure::Frame::of_application, static_cast<std::uint64_t>(code), reason, detail};
}

}  // namespace

Connection::Connection(const Dependencies& worker, std::shared_ptr<Socket> socket,
                       const Opening& opening, std::shared_ptr<const net::Endpoint> endpoint)
    : ConnectionBase(worker, {opening.path.remote.plain().ip, std::move(endpoint)}),
      socket_(std::move(socket)),
      // The client goes on using the ID that it has chosen until it hears from us.
      ids_{make_id(socket_->lane()), std::string(text_of(opening.header.dcid))},
      transport_(*this, worker.tokens, opening, ids_.front(), worker.limits,
                 worker.loop.read_clock()),
      handshake_(
          std::make_unique<Handshake>(transport_.native(), worker.tls, client_.endpoint->hosts)),
      last_progress_(worker.loop.now()),
      peer_(worker.peers),
      timer_(worker.loop.timers(), [this] { wake(); }),
      charge_(worker.memory.charge(memory_of_handshake)),
      is_unproven_(!opening.original_id) {
  handshake_->stream().introduce(*this, client_.address);
  ConnectionsById entries{{ids_.front(), this}, {ids_.back(), this}};
  worker_.by_id.merge(entries);
  worker_.unproven_count += is_unproven_ ? 1 : 0;
}

Connection::~Connection() {
  leave_run_queue();
  for (const std::string& id : ids_) worker_.by_id.erase(id);
  worker_.unproven_count -= is_unproven_ ? 1 : 0;
}

template <class Step>
void Connection::attempt(const Step& step) {
  if (closure_) return;
  try {
    step();
  } catch (const Closure& closure) {
    closure_ = closure;
  } catch (const protocol::http3::ConnectionError& error) {
    closure_ = of_http3(error.code, CloseReason::protocol_error, error.detail);
  } catch (const protocol::Flood& flood) {
    closure_ = of_http3(ErrorCode::excessive_load, CloseReason::flood, flood.detail);
  } catch (const std::exception& error) {
    report_close(ipc::Closed::connection, CloseReason::system_error, error.what());
    closure_ = of_http3(ErrorCode::internal_error, std::nullopt);
  }
}

void Connection::use(std::shared_ptr<const net::Endpoint> endpoint) {
  if (handshake_) handshake_->stream().use_hosts(endpoint->hosts);
  if (client_.tls) client_.tls->site = &endpoint->hosts.find_or_first(server_name_);
  client_.endpoint = std::move(endpoint);
  wake();  // The limits may have changed.
}

std::size_t Connection::room(std::size_t wanted) {
  const std::size_t unsent = transport_.streams().unsent();
  const std::size_t sendable = std::min(transport_.congestion_room(), max_batch_size);
  if (unsent > sendable) return 0;
  const std::size_t most =
      worker_.memory.has_room_for(wanted) ? max_outstanding : least_outstanding;
  const std::size_t outstanding = transport_.streams().outstanding();
  return std::min({wanted, sendable - unsent + queued_ahead, most - std::min(most, outstanding)});
}

std::string Connection::add_id() {
  const std::string& id = ids_.emplace_back(make_id(socket_->lane()));
  worker_.by_id.emplace(id, this);
  return id;
}

void Connection::remove_id(std::string_view id) {
  worker_.by_id.erase(std::string(id));
  std::erase(ids_, id);
}

/// The answer to a hello costs a signature, so it waits for its share of the turn.
void Connection::receive_tls(Level level, std::string_view bytes) {
  if (!handshake_) {
    throw Closure{Closure::Frame::of_transport, NGTCP2_CRYPTO_ERROR + SSL_AD_UNEXPECTED_MESSAGE,
                  CloseReason::tls_error, "a message comes after the handshake"};
  }
  handshake_->receive(level, bytes);
  if (level != initial_level) handshake_->proceed();
}

void Connection::shake_hands() {
  attempt([this] {
    // The wait for a certificate is not the client's doing, so header_timeout starts anew after it.
    if (handshake_->stream().is_paused()) last_progress_ = worker_.loop.now();
    handshake_->proceed();
  });
}

void Connection::on_established() {
  client_.tls = net::Handshake::of(handshake_->stream());
  server_name_ = handshake_->stream().server_name();
  handshake_.reset();
  worker_.unproven_count -= std::exchange(is_unproven_, false) ? 1U : 0U;
  last_progress_ = worker_.loop.now();
  protocol::Handler& handler = *this;
  session_.emplace(handler, worker_.limits, worker_.http3, transport_, transport_.streams());
  if (grace_) session_->wind_down(*grace_, worker_.loop.now());
}

void Connection::receive(QuicStream& stream, std::string_view bytes, bool is_last) {
  session_.value().receive(stream, bytes, is_last, worker_.loop.now());
}

bool Connection::receive(const Path& path, std::string_view id, std::string_view datagram) {
  // Only the client's address may change (RFC 9000 §9).
  if (path.local != transport_.local()) return true;
  bool is_taken = true;
  attempt([&] { is_taken = transport_.receive(path, datagram, worker_.loop.read_clock()); });
  if (!is_taken) {
    closure_ = Closure();
    for (const std::string& each : std::exchange(ids_, {})) worker_.by_id.erase(each);
  }
  if (session_ && path.remote == transport_.remote()) peer_.set(path, id);
  wake();
  return is_taken;
}

bool Connection::serve() {
  begin_turn();
  attempt([this] { take_turn(); });
  if (closure_) close(*closure_);
  return !closure_;
}

void Connection::take_turn() {
  const TimePoint now = worker_.loop.now();
  const bool was_busy = session_ && session_->has_open_streams();
  const bool has_answered = session_ && session_->answer(now);
  const bool has_finished = was_busy && !session_->has_open_streams();
  if (transport_.take_progress() || has_answered || has_finished) last_progress_ = now;
  const auto [deadline, reason] = limit();
  if (now >= deadline) {
    throw of_http3(ErrorCode::no_error,
                   reason == CloseReason::draining ? std::nullopt : std::optional(reason));
  }

  const bool must_wait = socket_->is_full();
  const bool has_more = !must_wait && transport_.send(*socket_, worker_.loop.read_clock());
  const bool wants_room =
      session_ && session_->has_more() && transport_.streams().next() == nullptr && room(1) > 0;
  if (has_more || (wants_room && !must_wait)) ask_for_another_turn();
  charge_.resize(transport_.checked_memory_size() + memory_of_keys +
                 (session_ ? session_->memory_size() : memory_of_handshake));
  timer_.start_at(must_wait ? now + 1ms
                            : std::min({deadline, transport_.expiry(),
                                        session_ ? session_->next_deadline() : TimePoint::max()}));
}

std::pair<TimePoint, CloseReason> Connection::limit() const {
  const config::Limits& limits = worker_.limits;
  if (handshake_ && handshake_->stream().is_paused())
    return {last_progress_ + limits.send_timeout, CloseReason::server_timeout};
  if (!session_)
    return {
        last_progress_ + std::min(limits.header_timeout, grace_.value_or(limits.header_timeout)),
        CloseReason::header_timeout};
  // curl fails a download that it has acknowledged, but not yet read, when its connection closes.
  if (session_->is_over()) return {last_progress_ + grace_.value(), CloseReason::draining};
  const bool is_sending = transport_.streams().has_requests();
  // Each open stream has limits of its own.
  if (session_->has_open_streams()) return {TimePoint::max(), CloseReason::send_timeout};
  if (is_sending) return {last_progress_ + limits.send_timeout, CloseReason::send_timeout};
  return {last_progress_ + limits.idle_timeout, CloseReason::idle_timeout};
}

void Connection::wind_down(Duration grace) {
  if (!grace_) report_close(ipc::Closed::connection, CloseReason::draining, {});
  grace_ = std::min(grace, grace_.value_or(grace));
  if (session_) attempt([&] { session_->wind_down(*grace_, worker_.loop.now()); });
  wake();
}

void Connection::close(Closure closure) {
  if (closure.reason) report_close(ipc::Closed::connection, *closure.reason, closure.detail);
  transport_.send_close(*socket_, closure, worker_.loop.read_clock());
}

void Connection::close(CloseReason reason) {
  close(of_http3(
      transport_.streams().has_requests() ? ErrorCode::request_cancelled : ErrorCode::no_error,
      reason));
}

net::Candidate Connection::as_candidate() const {
  using Activity = net::Candidate::Activity;
  const protocol::Holdings held = session_ ? session_->holdings() : protocol::Holdings();
  Activity activity = transport_.streams().has_requests() ? Activity::sending : Activity::idle;
  if (held.waits_for_server) activity = Activity::waiting;
  return {activity, std::chrono::floor<Duration>(worker_.loop.now() - last_progress_),
          charge_.size() + held.body_memory + transport_.streams().pinned_size(), held.files,
          false};
}

}  // namespace baton::quic
