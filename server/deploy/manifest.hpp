#pragma once

#include <cstdint>
#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace baton::deploy {

/// One --immutable or --mutable.
struct Marking {
  std::string glob;
  bool is_immutable = true;

  bool operator==(const Marking&) const = default;
};

/// What a release remembers for the next deploy or rollback. Workers do not read it.
struct Manifest {
  std::time_t deployed = 0;
  std::uint64_t previous = 0;  // The release that it replaced, or 0.
  bool is_adopted = false;     // It was the user's own folder, so baton never deletes it.
  std::uint64_t file_count = 0;
  // These three are the options that hold until the user gives others.
  std::uint64_t keep = 5;
  std::int64_t keep_assets_seconds = 7 * 24 * 60 * 60;
  std::vector<Marking> markings;  // The last that matches a path counts.
  /// The immutable files that it has from other releases, with the time until which each is served.
  std::map<std::string, std::time_t> kept;
};

/// Nothing if the folder has none. Throws if it is damaged, or of a later format.
std::optional<Manifest> read_manifest(const std::string& release_folder);
void write_manifest(const std::string& release_folder, const Manifest& manifest);

/// For each file, its http::make_data_stem() as it was deployed. That has a hash of its content.
using Stems = std::map<std::string, std::string>;

Stems read_stems(const std::string& release_folder);
void write_stems(const std::string& release_folder, const Stems& stems);

}  // namespace baton::deploy
