#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fd.hpp"
#include "core/record.hpp"
#include "core/user.hpp"

// A worker may not connect to anything. A worker with backends has a *connector*: a process without
// privileges that connects to just those, and passes it the sockets. A request on their channel is
// a backend's name. An answer is that name, a line feed, and a socket or else the cause.

namespace baton::proxy {

constexpr const char* connector_variable = "BATON_CONNECTOR_STATE";
constexpr std::string_view connect_timeout_cause = "connection timed out";

struct ConnectorSetup {
  std::optional<User> user;
  UniqueFd channel;
  std::vector<std::string> backends;

  void describe(Record& record) {
    record.optional("user", user).field("channel", channel).list("backend", backends);
  }
};

/// Answers requests until the channel closes.
void serve_as_connector(UniqueFd channel, const std::vector<std::string>& backends);

/// If this process was started as a connector, it runs that and exits.
void run_if_connector();

}  // namespace baton::proxy
