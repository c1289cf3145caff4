#pragma once

#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "server/ipc/handover.hpp"
#include "server/protocol/http1.hpp"
#include "server/protocol/http2.hpp"
#include "server/worker/service.hpp"
#include "server/worker/transport.hpp"

namespace baton::worker {

class Connection;

/// What all of a worker's connections share.
struct Commons {
  EventLoop& loop;
  Service& service;
  const config::Limits& limits;
  TransportCommons transport;

  std::vector<Connection*> ready;      // Those with work for the next batch.
  std::deque<Connection*> unfinished;  // Those whose share of a turn was not enough.
  std::vector<std::unique_ptr<protocol::Http1Session>> spare_sessions;
  protocol::Http2Session::Spares http2_spares;
  std::size_t held_bytes = 0;  // The sum of Connection::held_bytes().
  std::size_t count = 0;       // Of connections.
  bool is_stopping = false;
};

/// One client. Events and timers only mark it ready; receive() and serve() do the work.
/// While an HTTP/1 connection is idle it has no session, and so no buffer.
class Connection final : Pinned, Watcher, Waker, protocol::Handler {
 public:
  Connection(Commons& commons, UniqueFd socket, Client client);
  ~Connection();

  /// Picks up where another worker left off.
  void resume(const ipc::HandedOver& traveller);

  enum class Outcome { unchanged, progressed, finished, can_move };
  // A turn is these three calls.
  void receive();
  /// Returns how many bytes there are to send.
  std::uint64_t answer();
  Outcome serve();

  /// From now on, serve() starts no request and reports when the connection can move.
  void prepare_to_move();
  ipc::HandedOver depart();
  /// Closes after the next reply, or after a short grace if no request comes.
  void wind_down();
  /// Closes in the next batch, whatever is under way.
  void drop();

  int socket() const { return transport_.socket(); }
  /// The state of TLS lives in this process, so such a connection cannot move.
  bool is_tied() const {
    return client_.endpoint->purpose == config::Purpose::https || mode_ == Mode::wind_down;
  }
  /// Whether a response is under way.
  bool is_busy() const {
    return state_ == State::sending || state_ == State::parked || state_ == State::timed;
  }
  /// Whether it waits for us, and not we for it.
  bool is_parked() const {
    return transport_.waits_for_disk() || (session_ && session_->has_parked_request());
  }
  /// Whether it is queued for a turn, perhaps with a request to answer.
  bool is_scheduled() const { return scheduled_; }
  TimePoint waiting_since() const { return since_; }
  /// The memory that it holds for unfinished work, as of its last turn.
  std::size_t held_bytes() const { return held_bytes_; }

  // The owner's bookkeeping.
  std::list<Connection>* list = nullptr;
  std::list<Connection>::iterator place;

 private:
  using Mode = protocol::Mode;
  /// What the connection waits for.
  enum class State : std::uint8_t {
    first_request,  // And the TLS handshake before it.
    next_request,
    head,
    parked,
    timed,  // A deadline that the session keeps.
    sending,
    lingering,
  };

  void on_ready(std::uint32_t events) override;
  void wake() override;
  http::Response* respond(http::Exchange& exchange) override;
  http::Response& refuse(http::Exchange& exchange, int status) override;
  void finish(const http::Exchange& exchange, std::uint64_t body_bytes_sent) override;

  Read read_if_warm(const Piece& slice, std::span<char> buffer) override;

  bool wants_input() const;
  protocol::Http1Session* http1() const;
  void take_session();
  void release_session();
  bool can_move() const;
  Outcome send();
  Outcome settle(protocol::Need need, bool progressed);
  Outcome start_closing();
  std::uint64_t cut_short(std::uint64_t body_bytes_sent);
  void requeue();
  bool ensure_watched();
  void set_held_bytes(std::size_t bytes);

  // connection_timing.cpp
  Outcome wait_for(State state, bool progressed);
  TimePoint deadline() const;
  Duration grace() const;
  Outcome time_out();
  Outcome check_delivery();

  Commons& commons_;
  Transport transport_;
  Client client_;
  std::unique_ptr<protocol::Session> session_;
  Timer timer_;
  TimePoint since_;  // Of the state, or of the last progress in it.
  int last_unacknowledged_ = -1;
  std::uint32_t held_bytes_ = 0;
  State state_ = State::first_request;
  Mode mode_ = Mode::normal;
  bool is_http2_ = false;
  bool scheduled_ = false;
  bool watched_ = false;
  bool watches_output_ = false;
  bool was_adopted_ = false;
  bool dropped_ = false;
};

}  // namespace baton::worker
