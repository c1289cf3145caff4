#pragma once

#include <utility>

#include "server/net/application.hpp"
#include "server/net/run_queue.hpp"
#include "server/observe/close_log.hpp"
#include "server/protocol/handler.hpp"

namespace baton::net {

/// The parts of the worker that any connection calls on. They must outlive it.
template <class Connection>
struct WorkerParts {
  EventLoop& loop;
  Application& application;
  const config::Limits& limits;
  const MemoryBudget& memory;
  RunQueue<Connection>& run_queue;
  observe::CloseLog& close_log;
};

/// What a connection does alike over TCP and QUIC: it queues for its turns, and passes its
/// session's requests to the application. `Dependencies` extends WorkerParts.
template <class Connection, class Dependencies>
class ConnectionBase : Pinned, public Waker, public protocol::Handler {
 public:
  void wake() final {
    if (!std::exchange(is_in_run_queue_, true)) worker_.run_queue.add(derived());
  }
  void report_close(ipc::Closed what, ipc::CloseReason reason, std::string_view detail) final {
    worker_.close_log.add(what, reason, client_.address, detail, worker_.loop.now());
  }

  const Client& client() const { return client_; }

  /// Its place in its ConnectionTable.
  std::uint32_t index() const { return index_; }
  void set_index(std::uint32_t index) { index_ = index; }

 protected:
  ConnectionBase(const Dependencies& worker, Client client)
      : worker_(worker), client_(std::move(client)) {}
  ~ConnectionBase() = default;

  bool is_in_run_queue() const { return is_in_run_queue_; }
  void begin_turn() { is_in_run_queue_ = false; }
  void ask_for_another_turn() {
    if (!std::exchange(is_in_run_queue_, true)) worker_.run_queue.add_unfinished(derived());
  }
  /// For the destructor. No later wake() has any effect.
  void leave_run_queue() {
    if (std::exchange(is_in_run_queue_, true)) worker_.run_queue.remove(derived());
  }

  const Dependencies& worker_;
  Client client_;

 private:
  Connection& derived() { return static_cast<Connection&>(*this); }

  http::Response* respond(http::Exchange& exchange) final {
    return worker_.application.respond(exchange, client_, *this);
  }
  http::Response& refuse(http::Exchange& exchange, int status) final {
    return worker_.application.refuse(exchange, client_, status);
  }
  void finish(const http::Exchange& exchange, std::uint64_t body_bytes_sent) final {
    worker_.application.finish(exchange, client_, body_bytes_sent);
  }
  std::unique_ptr<http::BodySource> open_body(const Piece& piece) final {
    return worker_.application.open_body(piece, client_, *this);
  }

  std::uint32_t index_ = 0;
  bool is_in_run_queue_ = false;
};

}  // namespace baton::net
