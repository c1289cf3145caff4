#pragma once

#include <array>
#include <list>
#include <memory>
#include <vector>

#include "server/protocol/http1.hpp"
#include "server/worker/handover.hpp"
#include "server/worker/service.hpp"

namespace baton::worker {

class Connection;

/// What all of a worker's connections share.
struct Commons {
  EventLoop& loop;
  Service& service;
  const config::Limits& limits;

  std::vector<Connection*> ready;  // Those with work for the next batch.
  std::vector<std::unique_ptr<protocol::Http1Session>> spare_sessions;
  std::array<char, 16 * 1024> read_buffer{};
};

/// One client's socket. Events and timers only mark it ready; receive() and serve() do the work.
/// While it is idle it has no session, and so no buffer.
class Connection final : Pinned, Watcher, Sleeper, protocol::Handler {
 public:
  Connection(Commons& commons, UniqueFd socket, Client client);
  ~Connection();

  /// Picks up where another worker left off.
  void resume(const Traveller& traveller);

  enum class Outcome { unchanged, progressed, finished, can_move };
  void receive();
  Outcome serve();

  /// From now on, serve() starts no request and reports when the connection can move.
  void prepare_to_move();
  Traveller depart();
  /// Closes after the next reply, or after a short grace if no request comes.
  void wind_down();
  /// Closes in the next batch, whatever is under way.
  void drop();

  int socket() const { return socket_.get(); }
  bool is_leaving() const { return mode_ == Mode::wind_down || dropped_; }
  /// Whether a response is under way.
  bool is_busy() const { return state_ == State::sending || state_ == State::parked; }
  bool is_parked() const { return state_ == State::parked; }
  TimePoint waiting_since() const { return since_; }

  // The owner's bookkeeping.
  std::list<Connection>* list = nullptr;
  std::list<Connection>::iterator place;

 private:
  using Mode = protocol::Http1Session::Mode;
  /// What the connection waits for.
  enum class State : std::uint8_t { first_request, next_request, head, parked, sending, lingering };

  void on_ready(std::uint32_t events) override;
  void wake() override;
  http::Response* respond(protocol::Exchange& exchange) override;
  http::Response& refuse(protocol::Exchange& exchange, int status) override;
  void finish(const protocol::Exchange& exchange, std::uint64_t body_bytes_sent) override;

  bool wants_input() const;
  void take_session();
  void release_session();
  bool can_move() const;
  Outcome exchange();
  Outcome wait_for(State state, bool progressed);
  Outcome start_closing();
  Outcome time_out();
  bool peer_took_bytes();
  TimePoint deadline() const;
  bool ensure_watched();

  Commons& commons_;
  UniqueFd socket_;
  int last_unacknowledged_ = -1;
  Client client_;
  std::unique_ptr<protocol::Http1Session> session_;
  Timer timer_;
  TimePoint since_;  // Of the state, or of the last progress in it.
  State state_ = State::first_request;
  Mode mode_ = Mode::normal;
  bool scheduled_ = false;
  bool watched_ = false;
  bool was_adopted_ = false;
  bool readable_ = true;
  bool end_announced_ = false;  // The client has closed its side, perhaps behind unread bytes.
  bool input_ended_ = false;
  bool dropped_ = false;
};

}  // namespace baton::worker
