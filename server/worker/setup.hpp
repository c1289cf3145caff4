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

/// The variable through which a new process learns that it is a worker, and finds its Setup.
constexpr const char* setup_variable = "BATON_WORKER_STATE";

/// A log whose file is not open is off.
struct LogFiles {
  UniqueFd access;
  UniqueFd error;
  std::map<std::string, UniqueFd> of_routes;  // By target.
};

/// All that a worker gets from the master.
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

  void describe(Record& record) {
    record.field("configuration", configuration).list("credential", credentials);
    record.optional("user", user).field("stats", stats).field("site stats", site_stats);
    record.field("rates", rates).field("ticket keys", ticket_keys).field("channel", channel);
    record.list("listener", listeners).list("inbox", inboxes);
    record.field("access log", logs.access).field("error log", logs.error);
    record.entries("route log", logs.of_routes, "target", "file");
  }
};

}  // namespace baton::worker
