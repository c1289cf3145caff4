#include "server/proxy/pool.hpp"

#include <array>

namespace baton::proxy {
namespace {

// A backend whose name has moved may still answer at its old address.
constexpr Duration max_connection_age = 10s;
// Servers close idle connections after as little as 2 s, and a POST that meets the close is lost.
constexpr Duration max_idle_time_for_one_try = 1s;
// Fewer than the queue of a small server holds, where each dropped SYN would cost a second.
constexpr std::size_t max_orders = 32;

/// An idle connection has nothing to say, unless it is closed or out of step.
bool is_silent(BackendConnection& connection) {
  std::array<char, 1> byte{};
  if (connection.socket.may_have_input() && !connection.socket.receive(byte).empty()) return false;
  return !connection.socket.input_ended() && !connection.socket.is_broken();
}

}  // namespace

Pool::Pool(EventLoop& loop, std::string backend, std::function<bool()> order)
    : loop_(loop),
      backend_(std::move(backend)),
      order_(std::move(order)),
      sweep_(loop.timers(), [this] { close_old_connections(); }) {}

void Pool::lend(Borrower& borrower, bool can_repeat) {
  if (!idle_.empty() &&
      (can_repeat || loop_.now() - idle_.back()->idle_since < max_idle_time_for_one_try)) {
    std::unique_ptr<BackendConnection> connection = std::move(idle_.back());
    idle_.pop_back();
    return borrower.use_connection(std::move(connection));
  }
  borrower.place_ = borrowers_.insert(borrowers_.end(), &borrower);
  place_orders();
}

void Pool::cancel(Borrower& borrower) {
  if (borrower.place_) borrowers_.erase(*std::exchange(borrower.place_, std::nullopt));
}

Pool::Borrower& Pool::take_borrower() {
  Borrower& first = *borrowers_.front();
  cancel(first);
  return first;
}

void Pool::place_orders() {
  while (orders_ < std::min(borrowers_.size(), max_orders) && order_()) ++orders_;
}

void Pool::deliver(UniqueFd socket, std::string_view cause) {
  --orders_;
  if (socket) {
    auto connection = std::make_unique<BackendConnection>(loop_, std::move(socket));
    connection->socket.watch();
    offer(std::move(connection));
  } else if (borrowers_.size() > orders_) {
    take_borrower().fail_to_connect(cause);
  }
}

void Pool::put_back(std::unique_ptr<BackendConnection> connection) {
  connection->was_kept = true;
  if (loop_.now() - connection->opened < max_connection_age && is_silent(*connection))
    offer(std::move(connection));
}

void Pool::offer(std::unique_ptr<BackendConnection> connection) {
  if (!borrowers_.empty()) return take_borrower().use_connection(std::move(connection));
  connection->was_kept = true;
  connection->idle_since = loop_.now();
  connection->on_event = [this, idle = connection.get()] { check_idle(*idle); };
  idle_.push_back(std::move(connection));
  if (!sweep_.running()) sweep_.start(1s);
}

void Pool::check_idle(BackendConnection& connection) {
  if (!is_silent(connection))
    std::erase_if(idle_, [&](const auto& each) { return each.get() == &connection; });
}

void Pool::close_old_connections() {
  std::erase_if(idle_, [&](const auto& connection) {
    return loop_.now() - connection->opened >= max_connection_age;
  });
  if (!idle_.empty()) sweep_.start(1s);
}

}  // namespace baton::proxy
