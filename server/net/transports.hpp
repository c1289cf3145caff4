#pragma once

#include <memory>

#include "server/net/endpoints.hpp"
#include "server/net/plain_transport.hpp"
#include "server/net/tls_transport.hpp"

namespace baton::net {

/// Makes a worker's transports, and holds what they share.
class Transports : Pinned {
 public:
  /// Both must outlive this.
  Transports(EventLoop& loop, tls::Context& context) : loop_(loop), context_(context) {}

  /// For one read, by any socket.
  std::span<char> read_buffer() { return read_buffer_; }

  std::unique_ptr<Transport> open_plain(Socket& socket) {
    return std::make_unique<PlainTransport>(socket, loop_, deep_queues_);
  }

  std::unique_ptr<Transport> open_tls(Socket& socket, const Endpoint& endpoint) {
    return std::make_unique<TlsTransport>(socket, workspace_, context_, endpoint.hosts);
  }

 private:
  EventLoop& loop_;
  tls::Context& context_;
  std::array<char, read_size> read_buffer_{};
  TlsWorkspace workspace_;
  DeepQueues deep_queues_;
};

}  // namespace baton::net
