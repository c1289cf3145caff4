#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"

namespace baton::master {

/// For -t: a warning for each line that workers will not follow in the rule files that they obey.
/// A start or a reload does not read these, since a host may have thousands of tenants.
std::vector<std::string> check_rule_files(const config::Config& config);

}  // namespace baton::master
