#pragma once

#include <memory>

#include "core/memory_budget.hpp"
#include "server/ipc/handover.hpp"
#include "server/net/application.hpp"
#include "server/net/eviction.hpp"
#include "server/net/preface.hpp"
#include "server/net/run_queue.hpp"
#include "server/net/timeouts.hpp"
#include "server/net/transports.hpp"
#include "server/observe/close_log.hpp"
#include "server/protocol/sessions.hpp"

namespace baton::net {

/// One client: a socket, a transport over it, and a session over that. Events and timers only put
/// it in the run queue. In its turn, receive() and serve() do the work.
class Connection final : Pinned, Waker, protocol::Handler {
 public:
  /// The parts of the worker that a connection calls on. They must outlive it.
  struct Dependencies {
    EventLoop& loop;
    Application& application;
    const config::Limits& limits;
    const MemoryBudget& memory;
    RunQueue<Connection>& run_queue;
    Transports& transports;
    protocol::Sessions& sessions;
    observe::CloseLog& close_log;
  };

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

  void report_close(ipc::Closed what, ipc::CloseReason reason, std::string_view detail) override;
  Candidate as_candidate() const;
  const Client& client() const { return client_; }
  int socket() const { return socket_.fd(); }

  /// Its place in its owner's table.
  std::uint32_t index = 0;

 private:
  void wake() override;
  http::Response* respond(http::Exchange& exchange) override;
  http::Response& refuse(http::Exchange& exchange, int status) override;
  void finish(const http::Exchange& exchange, std::uint64_t body_bytes_sent) override;
  std::unique_ptr<http::BodySource> open_body(const Piece& piece) override;
  std::size_t room(std::size_t wanted) override { return transport_->room(wanted); }
  bool sends_in_place() const override { return transport_->sends_in_place(); }

  bool wants_input() const;
  bool can_resume_handshake() const;
  void read_preface(std::string_view received);
  void deliver(std::string_view received);
  void open_session(std::string_view protocol);
  void release_session();
  bool can_be_handed_over() const;
  void ask_for_another_turn();

  // These return whether the connection stays open.
  bool send();
  bool settle(protocol::Need need, bool progressed);
  bool start_closing();
  bool time_out();

  void enter(Phase phase, bool progressed);
  void set_timer();
  std::uint64_t undelivered() const { return socket_.unacknowledged() + transport_->backlog(); }
  void count_memory();

  const Dependencies& worker_;
  Client client_;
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
  bool is_in_run_queue_ = false;
};

}  // namespace baton::net
