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

/// By name, as in config::logs_of(). The file of a log that is off is not open.
using LogFiles = std::map<std::string, UniqueFd>;

/// All that a worker gets from the master.
struct Setup {
  ipc::Configuration configuration;
  ipc::Credentials credentials;
  std::optional<User> user;

  SharedMemory stats;
  SharedMemory site_stats;
  SharedMemory rates;
  SharedMemory ticket_keys;
  SharedMemory quic_peers;

  UniqueFd channel;
  std::vector<UniqueFd> listeners;
  std::vector<UniqueFd> inboxes;  // Where older workers put their connections.
  LogFiles logs;

  void describe(Record& record) {
    record.field("configuration", configuration).list("credential", credentials);
    record.optional("user", user).field("stats", stats).field("site stats", site_stats);
    record.field("rates", rates).field("ticket keys", ticket_keys).field("channel", channel);
    record.field("quic peers", quic_peers);
    record.list("listener", listeners).list("inbox", inboxes).entries("log", logs, "name", "file");
  }
};

}  // namespace baton::worker
