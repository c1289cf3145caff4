#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "config/config.hpp"
#include "core/user.hpp"
#include "server/master/disk_guard.hpp"

// Whether this machine has what a config names. These checks change nothing.
namespace baton::master {

/// What is wrong, by root.
using RootFaults = std::map<std::string, std::string>;

/// Whom the workers are to become. Nothing if they stay as the master is.
std::optional<User> find_worker_user(const config::Config& config,
                                     config::Diagnostics& diagnostics);

std::set<std::string> roots_of(const config::Config& config);
/// The fault of a root is empty if nothing keeps the workers out of it, and missing if its disk did
/// not answer.
RootFaults check_roots(DiskGuard& disk, const std::set<std::string>& roots,
                       const std::optional<User>& user, Duration patience);
/// The fault of a root whose disk does not answer.
std::string silence_of(const std::string& root);

/// Whom the ACME client is to become. Nothing if it stays as the master is.
std::optional<User> find_acme_user(const config::Config& config);
/// The workers must not be able to read what ACME keeps secret, nor to serve it.
void check_acme(DiskGuard& disk, const config::Config& config, const std::optional<User>& workers,
                config::Diagnostics& diagnostics);

/// Throws if a log or the pid_file plainly cannot be written.
void check_output_paths(const config::Config& config);

}  // namespace baton::master
