#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace baton::master::acme {

/// Runs `command` with `secret` as its first argument, in a way that `ps` does not show, and exits
/// when it does. The caller must lead its process group, which is killed after `time_limit`.
[[noreturn]] void run_with_secret_argument(std::vector<std::string> command,
                                           std::vector<std::string> variables,
                                           const std::string& secret,
                                           std::chrono::seconds time_limit);

}  // namespace baton::master::acme
