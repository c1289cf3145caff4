#include "config/config.hpp"

#include <algorithm>

#include "core/text.hpp"

#include <set>

namespace baton::config {

bool Route::diverts_some() const {
  return diverts() && std::any_of(conditions.begin(), conditions.end(), [](const auto& condition) {
           return !lower_case(condition.name).starts_with("accept");
         });
}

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

std::vector<std::string> route_logs_of(const Config& config) {
  std::set<std::string> targets;
  for (const Site& site : config.sites) {
    for (const Route& route : site.routes) {
      if (route.access_log) targets.insert(*route.access_log);
    }
  }
  targets.erase("off");
  targets.erase(config.log.access);
  return {targets.begin(), targets.end()};
}

}  // namespace baton::config
