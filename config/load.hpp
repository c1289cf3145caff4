#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"

namespace baton::config {

/// What the command line says when there is no config file. Empty means the default.
struct Flags {
  std::string folder;
  std::vector<std::string> listen;
  std::string workers;
  std::string user;
  std::string symlinks;
  bool spa = false;
  bool listing = false;

  bool operator==(const Flags&) const = default;
};

/// Throws if the file cannot be read.
Source read_source(const std::string& path);
Source source_from_flags(const Flags& flags);

/// Reads the text, its includes and the environment, and looks at nothing else on the machine.
/// Errors go to `diagnostics`, and the result then has what was right. Only a syntax error throws.
/// A site without an address gets `default_listen`, if that is not empty.
Config parse(Source source, const std::vector<std::string>& default_listen,
             Diagnostics& diagnostics);
/// Throws ConfigError with every error found.
Config parse(Source source);
/// For the text in Config::effective, which needs no file and no environment.
Config parse_effective(std::string text);

/// `path` as seen from the working folder.
std::string absolute_path(const std::string& path);

}  // namespace baton::config
