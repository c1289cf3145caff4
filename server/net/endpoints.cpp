#include "server/net/endpoints.hpp"

#include <algorithm>

namespace baton::net {
namespace {

enum class Match { exact, covering };

bool listens_on(const config::Site& site, const ipc::Binding& binding, Match match) {
  const auto fits = [&](const SocketAddress& address) {
    if (match == Match::exact) return address == binding.configured;
    return address.port != 0 && address.covers(binding.configured);
  };
  return std::any_of(site.listen.begin(), site.listen.end(), [&](const config::Listen& listen) {
    return listen.purpose == binding.purpose &&
           std::any_of(listen.addresses.begin(), listen.addresses.end(), fits);
  });
}

}  // namespace

Endpoints::Endpoints(const config::Config& config, const std::vector<ipc::Binding>& bindings,
                     const std::vector<std::uint64_t>& site_slots) {
  for (const config::Site& site : config.sites) {
    http::Site& made = sites_.emplace_back(site, sites_.size());
    made.counter_slot = site_slots.at(made.number);
  }
  for (const ipc::Binding& binding : bindings) {
    Endpoint& endpoint = endpoints_.emplace_back(Endpoint{binding.bound, binding.purpose});
    endpoint.trusted_proxies = config.trusted_proxies;
    endpoint.expects_proxy_header = std::any_of(
        config.proxy_protocol.begin(), config.proxy_protocol.end(),
        [&](const SocketAddress& address) { return address.covers(binding.configured); });
    // A site on ":80" is on 127.0.0.1:80 too, behind the sites that name that address.
    for (const Match match : {Match::exact, Match::covering}) {
      for (const http::Site& site : sites_) {
        if (listens_on(site.config, binding, match)) endpoint.hosts.add(site);
      }
    }
  }
  for (http::Site& site : sites_) {
    const auto secure =
        std::find_if(bindings.begin(), bindings.end(), [&](const ipc::Binding& binding) {
          return binding.purpose == config::Purpose::https && !binding.bound.is_unix() &&
                 listens_on(site.config, binding, Match::exact);
        });
    if (secure != bindings.end()) site.https_port = secure->bound.port;
  }
}

const Endpoint* Endpoints::find(const SocketAddress& local) const {
  const Endpoint* wildcard = nullptr;
  for (const Endpoint& endpoint : endpoints_) {
    if (endpoint.address == local) return &endpoint;
    if (endpoint.address.covers(local)) wildcard = &endpoint;
  }
  return wildcard;
}

}  // namespace baton::net
