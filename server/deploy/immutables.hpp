#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/glob_set.hpp"
#include "server/deploy/release.hpp"

namespace baton::deploy {

/// The user's --immutable and --mutable.
class Markings {
 public:
  explicit Markings(const std::vector<Marking>& markings);

  /// What the last one that matches says. Nothing if none does.
  std::optional<bool> is_immutable(std::string_view path) const;
  bool is_mutable(std::string_view path) const { return !is_immutable(path).value_or(true); }

 private:
  const std::vector<Marking>& markings_;
  config::GlobSet globs_;
};

/// A source map or a precompressed copy has the hash of another file in its name, and can change
/// while that file does not.
bool is_companion(const Release& release, std::string_view path);

/// Paths, each with what says that it is immutable, as a fixed phrase.
using Immutables = std::map<std::string, std::string_view>;

/// The immutable files among a release's own. None is guessed from its name.
Immutables find_immutables(const Release& release, const Markings& markings);

}  // namespace baton::deploy
