#pragma once

#include "config/load.hpp"
#include "server/master/checks.hpp"
#include "server/master/credentials.hpp"

namespace baton::master {

/// A config that has been parsed and found to fit this machine.
struct Loaded {
  config::Config config;
  std::optional<User> user;
  RootFaults root_faults;  // Those that cost only their own sites.
  std::vector<std::string> warnings;

  RecordWriter save() const;
  /// It needs no disk.
  static Loaded restore(const RecordReader& state);
};

/// Takes a config through its three steps: the pure parse, its credentials, and its roots and user.
/// Each call throws ConfigError with the errors of all three.
class Loader {
 public:
  /// Both must outlive this.
  Loader(DiskGuard& disk, Credentials& credentials) : disk_(disk), credentials_(credentials) {}

  /// For `-t`. Every root must be there.
  Loaded check(config::Source source);
  /// One site at least must have its roots. `default_listen` is as in config::parse().
  Loaded start(config::Source source, const std::vector<std::string>& default_listen);
  /// The roots that `running` does not name must be there.
  Loaded reload(config::Source source, const std::vector<std::string>& default_listen,
                const Loaded& running);

 private:
  Loaded load(config::Source source, const std::vector<std::string>& default_listen,
              const Loaded* running, bool may_lose_sites);
  RootFaults find_root_faults(const Loaded& next, const Loaded* running);
  void warn_of_rule_files(const Loaded& next, const Loaded* running,
                          config::Diagnostics& diagnostics);

  DiskGuard& disk_;
  Credentials& credentials_;
};

}  // namespace baton::master
