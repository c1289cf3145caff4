#include "server/files/policy.hpp"

namespace baton::files {

Policy Policy::of(const config::Config& config, Secrets secrets) {
  Policy policy{.secrets = std::move(secrets)};
  for (const auto& [extension, type] : config.media_types) policy.media_types.add(extension, type);
  for (const config::Site& site : config.sites) {
    for (const config::Route& route : site.routes) {
      if (route.can_refuse() || route.forwards() || route.rule_files) policy.has_guards = true;
    }
  }
  return policy;
}

}  // namespace baton::files
