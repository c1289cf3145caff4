#pragma once

#include <span>
#include <vector>

#include "server/ipc/close_reason.hpp"
#include "server/net/eviction.hpp"

namespace baton::net {

// How long a connection that winds down waits for a request.
/// Long enough for one that is already on its way, short enough for a prompt Ctrl-C.
constexpr Duration short_grace = 500ms;
/// After an upgrade nobody is waiting, and a client that is closed needs a new handshake.
constexpr Duration reconnect_grace = 3s;

/// A worker's connections over one transport, TCP or QUIC. They share the worker's limits.
class ConnectionSet {
 public:
  virtual std::size_t size() const = 0;
  /// Appends one for each connection that could be closed.
  virtual void add_candidates(std::vector<Candidate>& candidates) const = 0;
  /// `places` are among those that it has just appended, highest first.
  virtual void evict(std::span<const std::size_t> places, ipc::CloseReason reason) = 0;

 protected:
  ~ConnectionSet() = default;
};

}  // namespace baton::net
