#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/fd.hpp"
#include "core/shared_memory.hpp"
#include "core/user.hpp"
#include "server/ipc/configuration.hpp"
#include "server/ipc/credential.hpp"

namespace baton::worker {

/// One that is not open is off.
struct LogFiles {
  UniqueFd access;
  UniqueFd error;
  std::map<std::string, UniqueFd> of_routes;  // By target.
};

/// All that a worker inherits from the master.
struct Setup {
  ipc::Configuration configuration;
  ipc::Credentials credentials;
  std::optional<User> user;

  SharedMemory stats;
  SharedMemory site_stats;
  SharedMemory rates;
  SharedMemory ticket_keys;

  UniqueFd channel;
  std::vector<UniqueFd> listeners;
  std::vector<UniqueFd> inboxes;  // Where older workers put their connections.
  LogFiles logs;
};

}  // namespace baton::worker
