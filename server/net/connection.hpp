#pragma once

#include <memory>

#include "core/memory_budget.hpp"
#include "server/ipc/handover.hpp"
#include "server/net/connection_base.hpp"
#include "server/net/eviction.hpp"
#include "server/net/preface.hpp"
#include "server/net/timeouts.hpp"
#include "server/net/transports.hpp"
#include "server/protocol/sessions.hpp"

namespace baton::net {

class Connection;

struct Dependencies : WorkerParts<Connection> {
  Transports& transports;
  protocol::Sessions& sessions;
};

/// One client: a socket, a transport over it, and a session over that. Events and timers only put
/// it in the run queue. In its turn, receive() and serve() do the work.
class Connection final : public ConnectionBase<Connection, Dependencies> {
 public:
  enum class Outcome : std::uint8_t { open, closed, can_be_handed_over };

  Connection(const Dependencies& worker, UniqueFd socket, Client client);
  /// Cuts short whatever is under way.
  ~Connection();

  /// Picks up where another worker left off.
  void resume(const ipc::HandedOver& handed_over);

  /// Its next request is served by another config, at an address of the same purpose.
  void use(std::shared_ptr<const Endpoint> endpoint);

  /// Whether receive() would now work on a TLS handshake.
  bool is_handshaking() const;

  // The two steps of a turn. If one throws, call fail().
  void receive();
  Outcome serve();
  /// It closes in this turn.
  void fail(std::string_view cause);

  /// Whether all its state could go to another process. That of TLS and of HTTP/2 cannot.
  bool is_movable() const;
  /// From now on it starts no request, and serve() reports when it can be handed over.
  void prepare_hand_over();
  ipc::HandedOver hand_over();
  /// Closes after the next reply, or after `grace` if no request comes.
  void wind_down(Duration grace);
  bool winds_down() const { return timeouts_.grace().has_value(); }

  Candidate as_candidate() const;
  int socket() const { return socket_.fd(); }

 private:
  std::size_t room(std::size_t wanted) override { return transport_->room(wanted); }
  bool sends_in_place() const override { return transport_->sends_in_place(); }

  bool wants_input() const;
  bool can_resume_handshake() const;
  void read_preface(std::string_view received);
  void deliver(std::string_view received);
  void open_session(std::string_view protocol);
  void release_session();
  bool can_be_handed_over() const;

  // These return whether the connection stays open.
  bool send();
  bool settle(protocol::Need need, bool progressed);
  bool start_closing();
  bool time_out();

  void enter(Phase phase, bool progressed);
  void set_timer();
  std::uint64_t undelivered() const { return socket_.unacknowledged() + transport_->backlog(); }
  void count_memory();

  Socket socket_;
  std::unique_ptr<Preface> preface_;  // Until it is known what the client speaks.
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<protocol::Session> session_;  // Null while an HTTP/1 connection is idle.
  Timeouts timeouts_;
  Timer timer_;
  MemoryBudget::Charge charge_;
  protocol::Mode mode_ = protocol::Mode::normal;
  // It grows while the client takes its replies, so one that never reads costs little.
  std::uint8_t max_pipelined_ = 1;
};

}  // namespace baton::net
