#pragma once

#include <string>

#include "core/fd.hpp"

namespace baton::master {

/// Opens "stdout", "stderr" or a path for appending. "off" gives null. Throws if it cannot.
/// Only the master opens logs, so their folder can stay closed to the workers' user.
SharedFd open_log(const std::string& target);

inline bool is_log_file(const std::string& target) {
  return target.starts_with('/');
}

}  // namespace baton::master
