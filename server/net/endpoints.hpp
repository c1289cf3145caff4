#pragma once

#include <deque>
#include <span>
#include <vector>

#include "server/http/site.hpp"
#include "server/ipc/configuration.hpp"

namespace baton::net {

/// An address, and what is served there.
struct Endpoint {
  SocketAddress address;
  config::Purpose purpose{};
  bool expects_proxy_header = false;
  std::span<const Cidr> trusted_proxies;
  http::HostTable hosts;
};

class Endpoints {
 public:
  /// `config` must outlive this.
  Endpoints(const config::Config& config, const std::vector<ipc::Binding>& bindings,
            const std::vector<std::uint64_t>& site_slots);

  /// The endpoint for a socket's local address: an exact one before a wildcard. Null if none.
  const Endpoint* find(const SocketAddress& local) const;

 private:
  std::deque<http::Site> sites_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace baton::net
