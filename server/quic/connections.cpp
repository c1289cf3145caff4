#include "server/quic/connections.hpp"

#include <algorithm>
#include <map>

#include "server/quic/stateless.hpp"

namespace baton::quic {
namespace {

// With more handshakes than this that could be forged, each client first has to prove its address.
constexpr std::size_t max_unproven = 128;
// Until then a browser may be between the requests of one page.
constexpr Duration min_idle_to_shed = 1s;

bool is_udp(const UniqueFd& socket) {
  int type = 0;
  socklen_t size = sizeof type;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_DGRAM;
}

}  // namespace

Connections::Connections(EventLoop& loop, net::Application& application, const tls::Context& tls,
                         const MemoryBudget& memory, ipc::WorkerStats& stats,
                         net::Overload& overload, SharedMemory peers)
    : stats_(stats),
      overload_(overload),
      run_queue_(loop),
      close_log_(stats),
      tls_(tls.tickets(), tls.credentials()),
      peers_(std::move(peers)),
      shared_{{loop, application, limits_, memory, run_queue_, close_log_},
              tls_,
              tokens_,
              by_id_,
              peers_,
              http3_,
              unproven_count_} {
  overload.add(*this);
}

void Connections::use(std::shared_ptr<const net::Endpoints> endpoints, const config::Limits& limits,
                      std::string key, std::vector<UniqueFd>& sockets) {
  endpoints_ = std::move(endpoints);
  limits_ = limits;
  tokens_.use(std::move(key));
  use(sockets);
}

void Connections::use(std::vector<UniqueFd>& sockets) {
  std::map<std::string, std::vector<UniqueFd>> groups;
  for (UniqueFd& socket : sockets) {
    if (is_udp(socket)) groups[local_address(socket.get()).text()].push_back(std::move(socket));
  }
  std::erase_if(sockets, [](const UniqueFd& socket) { return !socket; });
  if (!groups.empty() && !std::exchange(has_adapted_tls_, true)) Handshake::adapt(tls_);

  for (std::shared_ptr<Socket>& socket : std::exchange(sockets_, {})) {
    (groups.erase(socket->address().text()) > 0 ? sockets_ : old_sockets_)
        .push_back(std::move(socket));
  }
  for (auto& [address, lanes] : groups)
    sockets_.push_back(std::make_shared<Socket>(shared_.loop, std::move(lanes)));
  if (is_started_) start();
  for (const auto& connection : table_) {
    auto endpoint = endpoint_at(connection->socket(), connection->local_address());
    endpoint ? connection->use(std::move(endpoint)) : connection->wind_down(net::short_grace);
  }
  close_unused_sockets();
}

void Connections::close_unused_sockets() {
  std::erase_if(old_sockets_, [](const auto& socket) { return socket.use_count() == 1; });
}

void Connections::start() {
  is_started_ = true;
  for (const auto& socket : sockets_) socket->watch();
}

/// QUIC has no PROXY header, so nothing would say who the client is where one is expected.
std::shared_ptr<const net::Endpoint> Connections::endpoint_at(const Socket& socket,
                                                              const SocketAddress& local) const {
  const net::Endpoint* endpoint = endpoints_->find(local);
  const bool is_served =
      endpoint != nullptr && endpoint->purpose == config::Purpose::https &&
      !endpoint->expects_proxy_header &&
      std::ranges::any_of(sockets_, [&](const auto& each) { return each.get() == &socket; });
  return is_served ? std::shared_ptr<const net::Endpoint>(endpoints_, endpoint) : nullptr;
}

void Connections::receive() {
  for (const auto* sockets : {&sockets_, &old_sockets_}) {
    for (const auto& socket : *sockets) {
      if (socket->is_ready()) receive_from(socket);
    }
  }
}

void Connections::receive_from(const std::shared_ptr<Socket>& socket) {
  socket->receive([&](const Path& path, std::string_view datagram) {
    try {
      dispatch(socket, path, datagram);
    } catch (const std::exception& error) {
      close_log_.add(ipc::Closed::connection, ipc::CloseReason::system_error,
                     path.remote.plain().ip, error.what(), shared_.loop.now());
    }
  });
}

/// RFC 9000 §5.2.2.
void Connections::dispatch(const std::shared_ptr<Socket>& socket, const Path& path,
                           std::string_view datagram) {
  ngtcp2_version_cid ids{};
  const int result =
      ngtcp2_pkt_decode_version_cid(&ids, bytes_of(datagram), datagram.size(), id_size);
  if (result != 0 && result != NGTCP2_ERR_VERSION_NEGOTIATION) return;
  const bool has_long_header = (datagram.front() & 0x80) != 0;
  if (has_long_header && ids.version != NGTCP2_PROTO_VER_V1) {
    if (ids.version != 0 && datagram.size() >= NGTCP2_MAX_UDP_PAYLOAD_SIZE)
      send_versions(*socket, path, ids);
    return;
  }
  const std::string_view id = text_of(ids.dcid, ids.dcidlen);
  if (const auto found = by_id_.find(id); found != by_id_.end()) {
    found->second->receive(path, id, datagram);
  } else if (has_long_header) {
    admit(socket, path, datagram);
  } else {
    send_reset(*socket, path, id, datagram.size(), tokens_);
  }
}

/// Idle connections and handshakes can be done without, so they keep to half of the budget. They
/// would otherwise leave no room for compression, or for the replies of others.
std::size_t Connections::excess_memory() const {
  const std::size_t used = shared_.memory.used();
  return used - std::min(used, shared_.memory.limit() / 2);
}

void Connections::shed_idle() {
  const std::size_t excess = excess_memory();
  if (excess == 0 || shared_.loop.now() < next_shedding_) return;
  next_shedding_ = shared_.loop.now() + net::min_idle_to_evict;
  std::vector<net::Candidate> candidates;
  add_candidates(candidates);
  for (net::Candidate& each : candidates) {
    if (each.activity != net::Candidate::Activity::idle || each.without_progress < min_idle_to_shed)
      each.memory = 0;
  }
  std::vector<std::size_t> victims =
      net::choose_victims({net::Resource::memory, excess}, candidates);
  std::ranges::sort(victims, std::greater());
  evict(victims, ipc::CloseReason::memory_limit);
}

/// Only a client that has proved its address may cost another its connection.
bool Connections::is_under_pressure() const {
  return unproven_count_ >= max_unproven || overload_.is_full() || excess_memory() > 0;
}

void Connections::admit(const std::shared_ptr<Socket>& socket, const Path& path,
                        std::string_view datagram) {
  Opening opening{path};
  if (ngtcp2_accept(&opening.header, bytes_of(datagram), datagram.size()) != 0) return;
  auto endpoint = endpoint_at(*socket, path.local.plain());
  const TimePoint now = shared_.loop.now();
  if (!endpoint || opening.header.dcid.datalen < NGTCP2_MIN_INITIAL_DCIDLEN ||
      now > admits_until_.value_or(now))
    return;
  opening.original_id =
      tokens_.check_retry(token_of(opening.header), text_of(opening.header.dcid), path.remote, now);
  if (!opening.original_id && is_under_pressure())
    return send_retry(*socket, path, opening.header, tokens_, now);
  // The client sends its packet again, and so waits as it would in the queue of a listener.
  if (!overload_.make_room()) return;

  Connection& connection =
      table_.insert(std::make_unique<Connection>(shared_, socket, opening, std::move(endpoint)));
  if (!connection.receive(path, text_of(opening.header.dcid), datagram))
    return send_retry(*socket, path, opening.header, tokens_, now);
  stats_[ipc::Total::connections].add();
  if (admits_until_) connection.wind_down(net::reconnect_grace);
}

void Connections::run_batch() {
  if (table_.size() == 0) return;
  std::vector<Connection*>& batch =
      run_queue_.take_batch([](Connection&) {}, [](Connection& each) { each.shake_hands(); });
  for (Connection* connection : batch) {
    if (!connection->serve()) table_.erase(*connection);
  }
  shed_idle();
  if (run_queue_.has_unfinished()) shared_.loop.skip_next_wait();
  close_unused_sockets();
}

void Connections::drain(bool has_successors) {
  // The master has steered new clients elsewhere, but some may have come before that.
  for (const auto& socket : sockets_) {
    if (is_started_) receive_from(socket);
  }
  admits_until_ = shared_.loop.now() + net::reconnect_grace;
  for (const auto& connection : table_)
    connection->wind_down(has_successors ? net::reconnect_grace : net::short_grace);
  if (has_successors) return;
  // The port is free for another server once no worker has a connection on it.
  std::ranges::move(std::exchange(sockets_, {}), std::back_inserter(old_sockets_));
  close_unused_sockets();
}

void Connections::close_all(ipc::CloseReason reason) {
  for (const auto& connection : table_) connection->close(reason);
  table_.clear();
}

void Connections::add_candidates(std::vector<net::Candidate>& candidates) const {
  for (const auto& connection : table_) candidates.push_back(connection->as_candidate());
}

void Connections::evict(std::span<const std::size_t> places, ipc::CloseReason reason) {
  for (const std::size_t place : places) {
    table_[place].close(reason);
    stats_[ipc::Total::evictions].add();
    table_.erase(table_[place]);
  }
}

}  // namespace baton::quic
