#include "server/worker/snapshot.hpp"

#include "config/load.hpp"

namespace baton::worker {
namespace {

config::Config parse(ipc::Configuration& configuration) {
  config::Config config =
      config::parse_effective(std::move(configuration.text), std::move(configuration.resolved));
  std::string().swap(config.effective);  // Only the master has a use for it.
  return config;
}

}  // namespace

Snapshot::Snapshot(ipc::Configuration configuration)
    : config(parse(configuration)),
      endpoints(config, configuration.bindings, configuration.site_slots),
      memory(configuration.memory),
      acme_thumbprint(std::move(configuration.acme_thumbprint)) {
  for (const config::Site& site : config.sites) {
    if (!site.uses_acme()) continue;
    for (const config::Host& host : site.hosts) acme_hosts.insert(host.name);
  }
}

}  // namespace baton::worker
