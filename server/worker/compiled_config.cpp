#include "server/worker/compiled_config.hpp"

#include "config/load.hpp"

namespace baton::worker {

CompiledConfig::CompiledConfig(ipc::Configuration configuration)
    : config(config::parse_effective(std::move(configuration.text),
                                     std::move(configuration.resolved))),
      endpoints(config, configuration.bindings, configuration.site_slots),
      memory(configuration.memory),
      acme_thumbprint(std::move(configuration.acme_thumbprint)),
      quic_key(std::move(configuration.quic_key)) {
  for (const config::Site& site : config.sites) {
    if (!site.uses_acme()) continue;
    if (site.has_tenant_certificates()) tenant_sites.push_back(&site);
    for (const config::Host& host : site.hosts) acme_hosts.insert(host.name);
  }
}

}  // namespace baton::worker
