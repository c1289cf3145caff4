#include "server/worker/connections.hpp"

#include <algorithm>

namespace baton::worker {
namespace {

// How long a connection must have been silent before a newcomer may take its place.
constexpr Duration min_idle_to_evict = 250ms;
constexpr Duration min_stall_to_evict = 3s;

void move_to_back(Connection& connection, std::list<Connection>& list) {
  list.splice(list.end(), *connection.list, connection.place);
  connection.list = &list;
}

}  // namespace

Connections::Connections(EventLoop& loop, Service& service, const config::Limits& limits,
                         const Endpoints& endpoints, std::size_t max_count)
    : commons_{loop, service, limits},
      endpoints_(endpoints),
      max_count_(max_count),
      courier_(loop, [this](Traveller traveller) {
        if (!still_served_->empty()) wind_down();
        adopt(std::move(traveller));
      }) {}

Connection& Connections::insert(UniqueFd socket, Client client) {
  Connection& connection = idle_.emplace_back(commons_, std::move(socket), client);
  connection.list = &idle_;
  connection.place = std::prev(idle_.end());
  evict_if_over_limit();
  return connection;
}

void Connections::add(UniqueFd socket, Client client) {
  commons_.service.stats()[Total::connections].add();
  apply_drain(insert(std::move(socket), client));
}

void Connections::adopt(Traveller traveller) {
  const int socket = traveller.socket.get();
  const Client client{peer_address(socket).ip, endpoints_.find(local_address(socket))};
  if (client.endpoint == nullptr) return;  // A later reload has dropped its address.
  Connection& connection = insert(std::move(traveller.socket), client);
  connection.resume(traveller);
  apply_drain(connection);
}

bool Connections::has_room() {
  if (size() < max_count_) return true;
  limit_reports_.write(log::Level::warn, commons_.loop.now(),
                       fmt::format("the limit of {} connections is reached, so idle ones make way; "
                                   "see limits.connections and the descriptor limit",
                                   max_count_));
  return find_victim() != nullptr;
}

Connection* Connections::find_victim() {
  const TimePoint now = commons_.loop.now();
  if (!idle_.empty() && now - idle_.front().waiting_since() >= min_idle_to_evict) {
    return &idle_.front();
  }
  for (Connection& connection : busy_) {
    if (now - connection.waiting_since() < min_stall_to_evict) break;
    if (!connection.is_parked()) return &connection;  // A parked one waits for us, not we for it.
  }
  return nullptr;
}

void Connections::evict_if_over_limit() {
  Connection* victim = size() > max_count_ && !still_served_ ? find_victim() : nullptr;
  if (victim == nullptr) return;
  victim->drop();
  commons_.service.stats()[Total::evictions].add();
  move_to_back(*victim, evicted_);
}

void Connections::run_batch() {
  batch_.swap(commons_.ready);
  for (Connection* connection : batch_) connection->receive();
  for (Connection* connection : batch_) serve(*connection);
  batch_.clear();
  if (courier_.waiting() > 0) courier_.dispatch();
}

void Connections::serve(Connection& connection) {
  const Connection::Outcome outcome = connection.serve();
  if (outcome == Connection::Outcome::unchanged) return;
  if (outcome == Connection::Outcome::progressed) {
    return move_to_back(connection, connection.is_busy() ? busy_ : idle_);
  }
  if (outcome == Connection::Outcome::can_move) courier_.add(connection.depart());
  connection.list->erase(connection.place);
}

void Connections::hand_over(std::vector<UniqueFd> inboxes,
                            std::vector<SocketAddress> still_served) {
  if (still_served_ && still_served_->empty()) return;  // It is already stopping.
  courier_.set_inboxes(std::move(inboxes));
  still_served_ = std::move(still_served);
  for (auto* list : {&idle_, &busy_}) {
    for (Connection& connection : *list) apply_drain(connection);
  }
}

void Connections::wind_down() {
  hand_over({}, {});
}

void Connections::apply_drain(Connection& connection) {
  if (!still_served_ || connection.is_leaving()) return;
  const SocketAddress local = local_address(connection.socket());
  if (std::any_of(still_served_->begin(), still_served_->end(),
                  [&](const SocketAddress& address) { return address.covers(local); })) {
    connection.prepare_to_move();
  } else {
    connection.wind_down();
  }
}

void Connections::close_all() {
  commons_.ready.clear();
  for (auto* list : {&idle_, &busy_, &evicted_}) list->clear();
}

}  // namespace baton::worker
