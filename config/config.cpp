#include "config/config.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"

namespace baton::config {

bool Site::has_http3_at(const SocketAddress& address) const {
  return has_http3 && std::ranges::any_of(listen, [&](const Listen& each) {
           return each.purpose == Purpose::https && std::ranges::count(each.addresses, address) > 0;
         });
}

bool Route::diverts_some() const {
  return diverts() && std::any_of(conditions.begin(), conditions.end(), [](const auto& condition) {
           return !lower_case(condition.name).starts_with("accept");
         });
}

std::map<std::string, std::vector<const SecretFile*>> credentials_of(const Config& config) {
  std::map<std::string, std::vector<const SecretFile*>> named;
  for (const Site& site : config.sites) {
    for (const Tls& pair : site.pairs())
      named.try_emplace(pair.name(), std::vector{&pair.certificate, &pair.key});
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

std::vector<std::string> backends_of(const Config& config) {
  std::set<std::string> backends;
  for (const Site& site : config.sites) {
    for (const Route& route : site.routes) {
      if (route.forwards()) backends.insert(route.forwarding->proxy->backend);
    }
  }
  return {backends.begin(), backends.end()};
}

std::map<std::string, std::string> logs_of(const Config& config) {
  std::map<std::string, std::string> logs{{"access", config.log.access},
                                          {"error", config.log.error}};
  for (const Site& site : config.sites) {
    for (const Route& route : site.routes) {
      if (route.access_log) logs.emplace(*route.access_log, *route.access_log);
    }
  }
  logs.erase("off");
  logs.erase(config.log.access);
  return logs;
}

}  // namespace baton::config
