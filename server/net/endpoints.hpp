#pragma once

#include <deque>
#include <vector>

#include "server/http/site.hpp"
#include "server/tls/context.hpp"

namespace baton::net {

/// An address of the config, and where it really is. They differ in the port if that was 0.
struct Binding {
  SocketAddress configured;
  SocketAddress bound;
  config::Purpose purpose{};
};

/// An address, and what is served there.
struct Endpoint {
  SocketAddress address;
  config::Purpose purpose{};
  const tls::Context* tls = nullptr;
  http::HostTable hosts;
};

class Endpoints {
 public:
  /// `config` and `tls` must outlive this.
  Endpoints(const config::Config& config, const std::vector<Binding>& bindings,
            const tls::Context* tls);

  /// The endpoint for a socket's local address: an exact one before a wildcard. Null if none.
  const Endpoint* find(const SocketAddress& local) const;

 private:
  std::deque<http::Site> sites_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace baton::net
