#include "server/worker/endpoints.hpp"

#include <algorithm>

namespace baton::worker {
namespace {

bool listens_on(const config::Site& site, const SocketAddress& address) {
  return std::any_of(site.listen.begin(), site.listen.end(), [&](const config::Listen& listen) {
    return std::count(listen.addresses.begin(), listen.addresses.end(), address) > 0;
  });
}

}  // namespace

Endpoints::Endpoints(const config::Config& config, const std::vector<Binding>& bindings) {
  for (const Binding& binding : bindings) {
    for (const config::Site& site : config.sites) {
      if (listens_on(site, binding.configured)) endpoints_.push_back({binding.bound, &site});
    }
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

}  // namespace baton::worker
