#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/clock.hpp"
#include "server/deploy/manifest.hpp"

// --deploy, --rollback and --releases. Each returns its report, or throws and leaves the live
// release as it is. None needs a config or a running server. A deploy has these steps:
//
// 1. `release_store` takes the lock, and `release` checks the live files against their record.
//    `source` reads the folder or tar into `intake`, which writes only the files that differ.
// 2. `immutables` finds the immutable files of both releases, and `forms` compresses what is new.
// 3. `kept_files` adds the live release's immutable files. `families` pairs each with its
//    successor, and `forms` makes the deltas. A rollback does only this step, on the earlier
//    release.
// 4. `release_store` syncs the disk, swaps the link, and deletes old releases.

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
