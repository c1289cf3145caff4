#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "config/key_use.hpp"

namespace baton::config {

/// Throws if the file cannot be read.
Source read_source(const std::string& path);

/// Reads the text, its includes and the environment, and looks up the names to listen on.
/// Errors go to `diagnostics`, and the result then has what was right. Only a syntax error throws.
/// A site without an address gets `default_listen`, if that is not empty.
Config parse(Source source, const std::vector<std::string>& default_listen,
             Diagnostics& diagnostics, OnKeyUse on_key_use = {});
/// Throws ConfigError with every error found.
Config parse(Source source);
/// For the text in Config::effective, which needs no file and no environment. The result
/// leaves `effective` empty.
Config parse_effective(std::string text, Resolved resolved = {});

/// `path` as seen from the working folder.
std::string absolute_path(const std::string& path);

}  // namespace baton::config
