#pragma once

#include <optional>
#include <vector>

#include "config/config.hpp"
#include "core/address.hpp"
#include "core/fd.hpp"
#include "core/user.hpp"
#include "server/access/rate_table.hpp"
#include "server/ipc/stats.hpp"
#include "server/net/endpoints.hpp"

namespace baton::worker {

/// All that a worker inherits from the master.
struct Setup {
  const config::Config& config;
  std::vector<net::Binding> bindings;
  std::optional<User> user;
  std::size_t buffer_memory = 0;  // The setting, with "auto" worked out.
  ipc::Stats stats;
  access::RateTable rates;
  const tls::Context* tls = nullptr;  // Null if no site uses TLS.

  UniqueFd channel;
  std::vector<UniqueFd> listeners;
  std::vector<UniqueFd> inboxes;  // Where older workers put their connections.
  UniqueFd access_log;            // Not open if the log is off.
  UniqueFd error_log;
};

}  // namespace baton::worker
