#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/clock.hpp"
#include "server/deploy/manifest.hpp"

// --deploy, --rollback and --releases. Each returns its report, or throws and leaves the live
// release as it is. None needs a config or a running server.

namespace baton::deploy {

struct Options {
  std::string source;
  std::string target;
  std::vector<Marking> markings;
  std::optional<std::size_t> keep;
  std::optional<Duration> keep_assets;
};

std::string deploy(const Options& options);
std::string roll_back(const Options& options);
std::string list_releases(const std::string& target);

}  // namespace baton::deploy
