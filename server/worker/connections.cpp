#include "server/worker/connections.hpp"

#include <algorithm>

namespace baton::worker {
namespace {

// How long a connection must have been silent before a newcomer may take its place.
constexpr Duration min_idle_to_evict = 250ms;
constexpr Duration min_stall_to_evict = 3s;

// So that a turn stays short, and light clients quick, however many heavy ones there are.
constexpr std::size_t max_unfinished_per_turn = 16;
// Replies hold memory and descriptors until they are sent, so a large one ends its group.
constexpr std::uint64_t max_group_bytes = 32 * 1024;

// For the buffers of unfinished requests and replies. Past the first figure connections work in
// small steps and stalled ones are closed; past the second, so are fresh unfinished heads.
constexpr std::size_t memory_budget = 24 * 1024 * 1024;
constexpr std::size_t memory_limit = 48 * 1024 * 1024;
constexpr Duration memory_sweep_interval = 100ms;
// Closing a connection that holds less is not worth a client's request.
constexpr std::size_t min_bytes_to_evict = 4096;

void move_to_back(Connection& connection, std::list<Connection>& list) {
  list.splice(list.end(), *connection.list, connection.place);
  connection.list = &list;
}

}  // namespace

Connections::Connections(EventLoop& loop, Service& service, const config::Limits& limits,
                         const Endpoints& endpoints, std::size_t max_count)
    : commons_{loop, service, limits, {service.body_reader()}},
      endpoints_(endpoints),
      max_count_(max_count),
      courier_(loop, [this](ipc::HandedOver traveller) {
        wind_down();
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
  commons_.service.stats()[ipc::Total::connections].add();
  apply_drain(insert(std::move(socket), client));
}

void Connections::adopt(ipc::HandedOver traveller) {
  const int socket = traveller.socket.get();
  const Client client{peer_address(socket).ip, endpoints_.find(local_address(socket))};
  // A later reload may have dropped its address, or turned it to TLS.
  if (client.endpoint == nullptr || client.endpoint->purpose == config::Purpose::https) return;
  Connection& connection = insert(std::move(traveller.socket), client);
  connection.resume(traveller);
  apply_drain(connection);
}

bool Connections::has_room() {
  // Evicted connections keep their descriptors until their turn, and must not use up the reserve.
  if (evicted_.size() > max_count_ / 32) return false;
  if (size() < max_count_) return true;
  limit_reports_.write(log::Level::warn, commons_.loop.now(),
                       fmt::format("the limit of {} connections is reached, so idle ones make way; "
                                   "see limits.connections and the descriptor limit",
                                   max_count_));
  return find_victim() != nullptr;
}

Connection* Connections::find_idle() {
  for (Connection& connection : idle_) {
    if (commons_.loop.now() - connection.waiting_since() < min_idle_to_evict) break;
    if (!connection.is_scheduled()) return &connection;
  }
  return nullptr;
}

Connection* Connections::find_stalled() {
  for (Connection& connection : busy_) {
    if (commons_.loop.now() - connection.waiting_since() < min_stall_to_evict) break;
    if (!connection.is_parked()) return &connection;
  }
  return nullptr;
}

Connection* Connections::find_victim() {
  Connection* idle = find_idle();
  return idle != nullptr ? idle : find_stalled();
}

void Connections::evict(Connection& connection) {
  connection.drop();
  commons_.service.stats()[ipc::Total::evictions].add();
  move_to_back(connection, evicted_);
}

void Connections::evict_if_over_limit() {
  Connection* victim = size() > max_count_ && !still_served_ ? find_victim() : nullptr;
  if (victim != nullptr) evict(*victim);
}

/// Stalled downloads go first here, since it is their files that have used up the reserve.
void Connections::free_descriptors() {
  for (int i = 0; i < 8; ++i) {
    Connection* victim = find_stalled();
    if (victim == nullptr) victim = find_idle();
    if (victim != nullptr) evict(*victim);
  }
}

void Connections::keep_to_memory_budget() {
  const TimePoint now = commons_.loop.now();
  if (commons_.service.is_short_of_memory()) {
    if (Connection* stalled = find_stalled()) evict(*stalled);
  }
  const bool is_urgent = commons_.held_bytes > memory_limit;
  commons_.transport.is_frugal = commons_.held_bytes > memory_budget;
  if (!commons_.transport.is_frugal || now < next_memory_sweep_) return;
  const std::size_t before = commons_.held_bytes;
  const auto sweep = [&](std::list<Connection>& list, Duration min_wait) {
    for (auto next = list.begin(); next != list.end() && commons_.held_bytes > memory_budget;) {
      Connection& connection = *next++;
      if (now - connection.waiting_since() < min_wait) break;
      if (connection.held_bytes() >= min_bytes_to_evict && !connection.is_parked())
        evict(connection);
    }
  };
  sweep(busy_, min_stall_to_evict);
  sweep(idle_, is_urgent ? 0s : min_stall_to_evict);
  // A sweep that freed little would only find the same again.
  if (commons_.held_bytes > memory_budget) next_memory_sweep_ = now + memory_sweep_interval;
  if (commons_.held_bytes == before) return;
  limit_reports_.write(log::Level::warn, now, "closing slow connections to keep memory bounded");
}

void Connections::run_batch() {
  batch_.swap(commons_.ready);
  for (std::size_t i = 0; i < max_unfinished_per_turn && !commons_.unfinished.empty(); ++i) {
    batch_.push_back(commons_.unfinished.front());
    commons_.unfinished.pop_front();
  }
  for (Connection* connection : batch_) connection->receive();
  for (std::span rest(batch_); !rest.empty();) rest = rest.subspan(serve_group(rest));
  batch_.clear();
  if (!commons_.unfinished.empty()) commons_.loop.skip_next_wait();
  if (commons_.service.take_descriptor_shortage()) free_descriptors();
  keep_to_memory_budget();
  if (courier_.waiting() > 0) courier_.dispatch();
}

/// A send pushes our code out of the CPU's caches, so several connections are answered before the
/// first is sent to. Returns how many it took from the front of `waiting`.
std::size_t Connections::serve_group(std::span<Connection*> waiting) {
  std::size_t count = 0;
  for (std::uint64_t bytes = 0; count < waiting.size() && bytes < max_group_bytes; ++count) {
    bytes += waiting[count]->answer();
  }
  for (Connection* connection : waiting.first(count)) serve(*connection);
  return count;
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
  if (commons_.is_stopping) return;
  courier_.set_inboxes(std::move(inboxes));
  drain(std::move(still_served));
}

void Connections::wind_down() {
  if (std::exchange(commons_.is_stopping, true)) return;
  courier_.set_inboxes({});
  drain({});
}

void Connections::drain(std::vector<SocketAddress> still_served) {
  still_served_ = std::move(still_served);
  for (auto* list : {&idle_, &busy_}) {
    for (Connection& connection : *list) apply_drain(connection);
  }
}

void Connections::apply_drain(Connection& connection) {
  if (!still_served_) return;
  if (connection.is_tied()) return connection.wind_down();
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
  commons_.unfinished.clear();
  for (auto* list : {&idle_, &busy_, &evicted_}) list->clear();
}

}  // namespace baton::worker
