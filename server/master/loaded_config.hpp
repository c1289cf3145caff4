#pragma once

#include "config/load.hpp"
#include "server/master/checks.hpp"
#include "server/master/credentials.hpp"

namespace baton::master {

/// A config that has been parsed and found to fit this machine.
struct LoadedConfig {
  config::Config config;
  std::optional<User> user;
  RootFaults root_faults;  // Those that cost only their own sites.
  std::vector<std::string> warnings;

  /// Reading it back needs no disk.
  void describe(Record& record);
};

/// What a config is loaded for.
struct LoadOptions {
  std::vector<std::string> default_listen;  // As in config::parse().
  const LoadedConfig* running = nullptr;    // In a reload. Its roots are not looked at again.
  bool may_lack_roots = false;              // At a start, it is enough that one site has its roots.
};

/// Takes a config through its three steps: the parse, its credentials, and its roots and user.
/// Throws ConfigError with the errors of all three.
LoadedConfig load_config(config::Source source, DiskGuard& disk, Credentials& credentials,
                         const LoadOptions& options);

}  // namespace baton::master
