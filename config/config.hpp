#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "config/diagnostics.hpp"
#include "core/address.hpp"
#include "core/clock.hpp"
#include "core/log.hpp"

// The settings as plain values. Their defaults are in load.cpp, and all paths are absolute.
namespace baton::config {

constexpr std::size_t max_workers = 1024;

struct Log {
  std::string access;  // "stdout", "stderr", "off" or a path.
  std::string error;
  log::Level level{};
};

struct Limits {
  std::optional<std::size_t> connections;
  std::size_t header_size = 0;
  Duration header_timeout{};
  Duration idle_timeout{};
  Duration send_timeout{};
  Duration drain_timeout{};
  std::size_t cache_size = 0;
};

/// One address as the user wrote it. ":80" and "localhost:80" each stand for two.
struct Listen {
  std::vector<SocketAddress> addresses;
  Position where;
};

enum class Symlinks { inside, any };

struct Root {
  std::string path;
  Symlinks symlinks{};
};

struct Site {
  std::vector<Listen> listen;
  Root root;
  Position root_where;
  std::vector<std::string> index;
  bool hidden = false;
};

struct Config {
  std::optional<std::size_t> workers;
  std::string user;
  Position user_where;
  std::string pid_file;
  Log log;
  Limits limits;
  std::vector<Site> sites;

  /// All of the above as TOML that loads to the same settings from any folder.
  std::string effective;
};

}  // namespace baton::config
