#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/event_loop.hpp"
#include "core/wait.hpp"
#include "server/net/socket.hpp"

namespace baton::proxy {

/// A connection to a backend, which outlasts its requests.
struct BackendConnection final : Pinned, Waker {
  BackendConnection(EventLoop& loop, UniqueFd fd)
      : socket(loop, std::move(fd), *this), opened(loop.now()) {}

  void wake() override {
    // The call may destroy this connection.
    const std::function<void()> call = on_event;
    call();
  }

  net::Socket socket;
  std::function<void()> on_event;
  TimePoint opened;
  TimePoint idle_since;
  bool was_kept = false;  // If so, the backend may have closed it by now.
};

/// One worker's idle connections to one backend, and the requests that wait for a connection.
class Pool : Pinned {
 public:
  class Borrower {
   public:
    virtual void use_connection(std::unique_ptr<BackendConnection> connection) = 0;
    virtual void fail_to_connect(std::string_view cause) = 0;

   protected:
    ~Borrower() = default;

   private:
    friend class Pool;
    std::optional<std::list<Borrower*>::iterator> place_;
  };

  /// `order` asks the connector for one socket, and returns whether it could.
  Pool(EventLoop& loop, std::string backend, std::function<bool()> order);

  const std::string& backend() const { return backend_; }

  /// Calls the borrower once, perhaps at once. `can_repeat` if a stale connection would cost it
  /// nothing.
  void lend(Borrower& borrower, bool can_repeat);
  void cancel(Borrower& borrower);
  void put_back(std::unique_ptr<BackendConnection> connection);
  void close_idle_connections() { idle_.clear(); }

  /// For each order, the connector's answer: a socket, or else the cause.
  void deliver(UniqueFd socket, std::string_view cause);
  void place_orders();
  /// For a new connector, which has none of the orders.
  void forget_orders() { orders_ = 0; }

 private:
  Borrower& take_borrower();
  void offer(std::unique_ptr<BackendConnection> connection);
  void check_idle(BackendConnection& connection);
  void close_old_connections();

  EventLoop& loop_;
  std::string backend_;
  std::function<bool()> order_;
  std::vector<std::unique_ptr<BackendConnection>> idle_;  // The last was used last.
  std::list<Borrower*> borrowers_;
  std::size_t orders_ = 0;
  Timer sweep_;
};

}  // namespace baton::proxy
