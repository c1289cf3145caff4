#pragma once

#include <optional>

#include "config/config.hpp"
#include "core/user.hpp"

namespace baton::master {

/// Checks a config against this machine, and changes nothing. Throws ConfigError with every fault.
/// Returns the user that workers must become, if they must.
std::optional<User> check_against_machine(const config::Config& config);

}  // namespace baton::master
