#include "server/proxy/pool.hpp"

#include <array>

namespace baton::proxy {
namespace {

// A backend whose name has moved may still answer at its old address.
constexpr Duration max_link_age = 10s;
// Servers close idle connections after as little as 2 s, and a POST that meets the close is lost.
constexpr Duration max_idle_time_for_one_try = 1s;
// Fewer than the queue of a small server holds, where each dropped SYN would cost a second.
constexpr std::size_t max_orders = 32;

/// An idle link has nothing to say, unless it is closed or out of step.
bool is_silent(Link& link) {
  std::array<char, 1> byte{};
  if (link.socket.may_have_input() && !link.socket.receive(byte).empty()) return false;
  return !link.socket.input_ended() && !link.socket.is_broken();
}

}  // namespace

Pool::Pool(EventLoop& loop, std::string backend, std::function<bool()> order)
    : loop_(loop),
      backend_(std::move(backend)),
      order_(std::move(order)),
      sweep_(loop.timers(), [this] { close_old_links(); }) {}

void Pool::lend(Borrower& borrower, bool can_repeat) {
  if (!idle_.empty() &&
      (can_repeat || loop_.now() - idle_.back()->idle_since < max_idle_time_for_one_try)) {
    std::unique_ptr<Link> link = std::move(idle_.back());
    idle_.pop_back();
    return borrower.use_link(std::move(link));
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
    auto link = std::make_unique<Link>(loop_, std::move(socket));
    link->socket.watch();
    offer(std::move(link));
  } else if (borrowers_.size() > orders_) {
    take_borrower().fail_to_connect(cause);
  }
}

void Pool::put_back(std::unique_ptr<Link> link) {
  link->was_kept = true;
  if (loop_.now() - link->opened < max_link_age && is_silent(*link)) offer(std::move(link));
}

void Pool::offer(std::unique_ptr<Link> link) {
  if (!borrowers_.empty()) return take_borrower().use_link(std::move(link));
  link->was_kept = true;
  link->idle_since = loop_.now();
  link->on_event = [this, idle = link.get()] { check_idle(*idle); };
  idle_.push_back(std::move(link));
  if (!sweep_.running()) sweep_.start(1s);
}

void Pool::check_idle(Link& link) {
  if (!is_silent(link)) std::erase_if(idle_, [&](const auto& each) { return each.get() == &link; });
}

void Pool::close_old_links() {
  std::erase_if(idle_,
                [&](const auto& link) { return loop_.now() - link->opened >= max_link_age; });
  if (!idle_.empty()) sweep_.start(1s);
}

}  // namespace baton::proxy
