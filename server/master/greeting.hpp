#pragma once

#include <string>
#include <vector>

#include "config/flags.hpp"
#include "server/ipc/configuration.hpp"

namespace baton::master {

/// What someone who has started baton without a config file wants to know next, line by line.
std::vector<std::string> greeting(const config::Flags& flags,
                                  const std::vector<ipc::Binding>& bindings);

}  // namespace baton::master
