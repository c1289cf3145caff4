#pragma once

#include <memory>
#include <set>
#include <vector>

#include "core/pinned.hpp"
#include "server/net/endpoints.hpp"

namespace baton::worker {

/// One config, compiled. A reload makes a new one, and each request holds the one that it began
/// with, so it lives until its last reply has left. Any thread may build one.
struct CompiledConfig : Pinned {
  /// Throws if the text does not parse.
  explicit CompiledConfig(ipc::Configuration configuration);

  const config::Config config;
  const net::Endpoints endpoints;
  const ipc::MemoryPlan memory;
  const std::string acme_thumbprint;
  const std::string quic_key;
  std::set<std::string, std::less<>> acme_hosts;
  std::vector<const config::Site*> tenant_sites;  // Those whose folders get certificates.
  // These keep what the config names, after a later config has dropped it.
  std::vector<std::shared_ptr<const void>> credentials;
  std::vector<std::shared_ptr<const void>> backends;
};

}  // namespace baton::worker
