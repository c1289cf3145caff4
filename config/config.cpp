#include "config/config.hpp"

namespace baton::config {

std::map<std::string, std::vector<const SecretFile*>> credentials_of(const Config& config) {
  std::map<std::string, std::vector<const SecretFile*>> named;
  for (const Site& site : config.sites) {
    if (site.tls)
      named.try_emplace(site.tls->name(), std::vector{&site.tls->certificate, &site.tls->key});
    if (site.client_ca) {
      named.try_emplace(std::string(client_ca_prefix) + site.client_ca->path,
                        std::vector{&*site.client_ca});
    }
    for (const Route& route : site.routes) {
      if (!route.auth || !route.auth->users) continue;
      named.try_emplace(route.auth->users->path, std::vector{&*route.auth->users});
    }
  }
  return named;
}

}  // namespace baton::config
