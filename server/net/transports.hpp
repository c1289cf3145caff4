#pragma once

#include <memory>

#include "server/net/endpoints.hpp"
#include "server/net/plain_transport.hpp"
#include "server/net/tls_transport.hpp"

namespace baton::net {

/// Makes a worker's transports, and holds what they share.
class Transports : Pinned {
 public:
  /// `loop` and `context` must outlive this.
  Transports(EventLoop& loop, tls::Context& context, const MemoryBudget& memory)
      : context_(context),
        plain_{loop, {std::make_unique<ThreadPool>(loop, ThreadPool::Size{1}), memory}} {}

  /// For one read, by any socket.
  std::span<char> read_buffer() { return read_buffer_; }

  HotBodies& hot_bodies() { return plain_.hot_bodies; }

  std::unique_ptr<Transport> open_plain(Socket& socket) {
    return std::make_unique<PlainTransport>(socket, plain_);
  }

  std::unique_ptr<Transport> open_tls(Socket& socket, const Endpoint& endpoint) {
    return std::make_unique<TlsTransport>(socket, tls_, context_, endpoint.hosts);
  }

 private:
  tls::Context& context_;
  std::array<char, read_size> read_buffer_{};
  PlainWorkspace plain_;
  TlsWorkspace tls_;
};

}  // namespace baton::net
