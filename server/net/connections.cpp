#include "server/net/connections.hpp"

#include <algorithm>

namespace baton::net {
namespace {

using ipc::CloseReason;

/// If OpenSSL or epoll runs out of memory, one client has to go, and not the whole worker.
template <class Step>
void guarded(Connection& connection, Step step) try {
  step();
} catch (const std::runtime_error& error) {
  connection.fail(error.what());
} catch (const std::bad_alloc&) {
  connection.fail("out of memory");
}

}  // namespace

Connections::Connections(EventLoop& loop, Application& application, tls::Context& tls,
                         const MemoryBudget& memory, ipc::WorkerStats& stats)
    : stats_(stats),
      run_queue_(loop),
      transports_(loop, tls, memory),
      sessions_(limits_),
      close_log_(stats),
      shared_{{loop, application, limits_, memory, run_queue_, close_log_}, transports_, sessions_},
      handover_(loop, [this](ipc::HandedOver handed_over) {
        wind_down();
        adopt(std::move(handed_over));
      }) {}

void Connections::use(std::shared_ptr<const Endpoints> endpoints, const config::Limits& limits) {
  endpoints_ = std::move(endpoints);
  limits_ = limits;
  for (const auto& connection : table_) {
    std::shared_ptr<const Endpoint> endpoint = endpoint_of(connection->socket());
    if (endpoint && endpoint->purpose == connection->client().endpoint->purpose) {
      connection->use(std::move(endpoint));
    } else {
      connection->wind_down(short_grace);
    }
  }
}

std::shared_ptr<const Endpoint> Connections::endpoint_of(int socket) const {
  const Endpoint* endpoint = endpoints_->find(local_address(socket));
  return endpoint != nullptr ? std::shared_ptr<const Endpoint>(endpoints_, endpoint) : nullptr;
}

Connection& Connections::insert(UniqueFd socket, Client client) {
  return table_.insert(std::make_unique<Connection>(shared_, std::move(socket), std::move(client)));
}

void Connections::add(UniqueFd socket, Client client) {
  stats_[ipc::Total::connections].add();
  const IpAddress address = client.address;
  try {
    apply_drain(insert(std::move(socket), std::move(client)));
  } catch (const std::bad_alloc&) {
    close_log_.add(ipc::Closed::connection, CloseReason::system_error, address, "out of memory",
                   shared_.loop.now());
  }
}

void Connections::adopt(ipc::HandedOver handed_over) {
  if (!handed_over.socket) {
    return close_log_.add(ipc::Closed::connection, CloseReason::descriptor_limit,
                          handed_over.client, "it was being handed over", shared_.loop.now());
  }
  Client client{handed_over.client, endpoint_of(handed_over.socket.get())};
  // A later reload may have dropped its address, or turned it to TLS.
  if (client.endpoint == nullptr || client.endpoint->purpose == config::Purpose::https) {
    return close_log_.add(ipc::Closed::connection, CloseReason::draining, client.address, {},
                          shared_.loop.now());
  }
  Connection& connection = insert(std::move(handed_over.socket), std::move(client));
  connection.resume(handed_over);
  apply_drain(connection);
}

void Connections::run_batch() {
  const auto receive = [](Connection& each) { guarded(each, [&] { each.receive(); }); };
  for (Connection* connection : run_queue_.take_batch(receive, receive)) serve(*connection);
  transports_.hot_bodies().keep_to_budget();
  if (run_queue_.has_unfinished()) shared_.loop.skip_next_wait();
  if (handover_.waiting() > 0) handover_.dispatch();
}

void Connections::serve(Connection& connection) {
  Connection::Outcome outcome = Connection::Outcome::closed;
  guarded(connection, [&] { outcome = connection.serve(); });
  if (outcome == Connection::Outcome::can_be_handed_over) handover_.add(connection.hand_over());
  if (outcome != Connection::Outcome::open) table_.erase(connection);
}

void Connections::add_candidates(std::vector<Candidate>& candidates) const {
  for (const auto& connection : table_) candidates.push_back(connection->as_candidate());
}

void Connections::evict(std::span<const std::size_t> places, CloseReason reason) {
  for (const std::size_t place : places) {
    table_[place].report_close(ipc::Closed::connection, reason, {});
    stats_[ipc::Total::evictions].add();
    table_.erase(table_[place]);
  }
}

void Connections::hand_over(std::vector<UniqueFd> inboxes,
                            std::vector<SocketAddress> still_served) {
  if (is_stopping_) return;
  handover_.set_inboxes(std::move(inboxes));
  drain(std::move(still_served));
}

void Connections::wind_down() {
  if (std::exchange(is_stopping_, true)) return;
  handover_.set_inboxes({});
  drain({});
}

void Connections::drain(std::vector<SocketAddress> still_served) {
  still_served_ = std::move(still_served);
  transports_.hot_bodies().release();
  for (const auto& connection : table_) apply_drain(*connection);
}

void Connections::apply_drain(Connection& connection) {
  if (!still_served_) return;
  if (!connection.is_movable()) {
    return connection.wind_down(is_stopping_ ? short_grace : reconnect_grace);
  }
  const SocketAddress local = local_address(connection.socket());
  const auto covers_it = [&](const SocketAddress& address) { return address.covers(local); };
  const bool is_served = std::any_of(still_served_->begin(), still_served_->end(), covers_it);
  is_served ? connection.prepare_hand_over() : connection.wind_down(short_grace);
}

void Connections::close_all(CloseReason reason) {
  for (const auto& connection : table_)
    connection->report_close(ipc::Closed::connection, reason, {});
  table_.clear();
}

}  // namespace baton::net
