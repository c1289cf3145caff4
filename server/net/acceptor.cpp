#include "server/net/acceptor.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <set>

#include "core/invariant.hpp"

namespace baton::net {
namespace {

// A flood of new clients must leave time for those that we have.
constexpr int max_accepts_per_turn = 32;
// More than any accept queue holds, so that the last sweep ends even under a flood.
constexpr int max_final_accepts = 65536;
constexpr Duration pause_time = 50ms;
constexpr Duration review_interval = 200ms;
constexpr std::size_t min_accepts_to_defer = 200;  // In one such interval.

}  // namespace

Acceptor::Acceptor(EventLoop& loop, Connections& connections, Overload& overload,
                   std::vector<UniqueFd> inboxes)
    : loop_(loop),
      connections_(connections),
      overload_(overload),
      resume_(loop.timers(), [this] { start(); }),
      review_(loop.timers(), [this] { review_churn(); }) {
  for (UniqueFd& inbox : inboxes) sources_.emplace_back().socket = std::move(inbox);
}

void Acceptor::take_queued_elsewhere(const std::vector<UniqueFd>& next) {
  std::set<std::string> kept;
  for (const UniqueFd& listener : next) kept.insert(local_address(listener.get()).text());
  for (Source& source : sources_) {
    if (!started_ || source.endpoint == nullptr) continue;
    if (!kept.contains(local_address(source.socket.get()).text())) take_queued(source);
  }
}

void Acceptor::take_queued(Source& source) {
  for (int i = 0; i < max_final_accepts && accept_one(source); ++i) continue;
}

void Acceptor::use(std::vector<UniqueFd> listeners) {
  sources_.remove_if([](const Source& source) { return source.endpoint != nullptr; });
  for (UniqueFd& listener : listeners) {
    Source& source = sources_.emplace_back();
    source.endpoint = connections_.endpoint_of(listener.get());
    invariant(source.endpoint != nullptr, "every listener has an endpoint");
    source.socket = std::move(listener);
  }
  if (started_) start();
}

void Acceptor::start() {
  // The worker before us may have died with it on.
  if (!std::exchange(started_, true)) set_deferring(false);
  for (Source& source : sources_) {
    if (source.watch || !source.socket) continue;
    // EPOLLEXCLUSIVE is for the sockets that all workers share: Unix ones and systemd's.
    source.watch.emplace(
        loop_, source.socket.get(), [this, &source] { take_from(source); },
        EPOLLIN | EPOLLEXCLUSIVE);
  }
}

void Acceptor::close(bool has_successors) {
  if (deferring_) set_deferring(false);
  for (Source& source : sources_) {
    if (!started_) break;
    if (source.endpoint != nullptr) {
      take_queued(source);
    } else if (!has_successors) {
      while (source.socket && adopt_batch(source)) continue;
    }
  }
  sources_.clear();
  resume_.cancel();
  review_.cancel();
}

void Acceptor::take_from(Source& source) {
  if (!overload_.make_room()) return pause();
  if (source.endpoint == nullptr) {
    adopt_batch(source);
    return;
  }
  for (int i = 0; i < max_accepts_per_turn; ++i) {
    if (!accept_one(source) || overload_.is_full()) return;
  }
}

bool Acceptor::accept_one(Source& source) {
  NativeAddress peer;
  UniqueFd socket(
      ::accept4(source.socket.get(), peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) {
    connections_.add(std::move(socket), {SocketAddress::from_native(peer).ip, source.endpoint});
    ++accepted_since_review_;
    if (!review_.running()) review_.start(review_interval);
    return true;
  }
  if (errno == EAGAIN) return false;
  if (errno == ECONNABORTED) return true;
  const int error = errno;
  error_reports_.write(log::Level::error, loop_.now(),
                       "cannot accept a connection: " + error_text(error));
  if (error == EMFILE) overload_.free_descriptors();
  pause();
  return false;
}

bool Acceptor::adopt_batch(Source& source) {
  std::vector<ipc::HandedOver> connections;
  const Transfer result = ipc::receive_handed_over(source.socket.get(), connections);
  for (ipc::HandedOver& connection : connections) connections_.adopt(std::move(connection));
  if (result == Transfer::closed) {
    source.watch.reset();
    source.socket.reset();
  }
  return result == Transfer::done;
}

/// TCP_DEFER_ACCEPT wakes us once for a connection and its request, which saves a quarter of a
/// short connection's cost. But it hides silent clients for a second, and a stop would reset them.
/// So it is on only while many connections come and go.
void Acceptor::review_churn() {
  const std::size_t accepted = std::exchange(accepted_since_review_, 0);
  const bool is_churning = accepted >= min_accepts_to_defer && connections_.size() < accepted / 2;
  if (is_churning || deferring_) set_deferring(is_churning);
  if (deferring_) review_.start(review_interval);
}

void Acceptor::set_deferring(bool deferring) {
  deferring_ = deferring;
  const int seconds = deferring ? 1 : 0;
  for (const Source& source : sources_) {
    if (source.endpoint == nullptr) continue;
    set_option(source.socket.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, seconds);
  }
}

/// The sources stay ready, so watching them on would spin.
void Acceptor::pause() {
  for (Source& source : sources_) source.watch.reset();
  resume_.start(pause_time);
}

}  // namespace baton::net
