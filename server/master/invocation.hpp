#pragma once

#include <string>
#include <vector>

#include "config/flags.hpp"
#include "config/load.hpp"

namespace baton::master {

/// How baton was started. A reload and an upgrade repeat it.
struct Invocation {
  std::string binary;  // Absolute, with links unresolved, so that a swapped link upgrades.
  std::vector<std::string> arguments;
  std::string config_path;  // Empty if the flags are the config.
  config::Flags flags;

  config::Source read_config() const {
    return config_path.empty() ? config::source_from_flags(flags)
                               : config::read_source(config_path);
  }
};

}  // namespace baton::master
