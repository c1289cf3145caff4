#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/deploy/immutables.hpp"

namespace baton::deploy {

/// A path with `*` for the hash or the version in its name, as in /assets/index-*.js. The versions
/// of one file share it. A wrong result costs only a delta.
std::string family_of(std::string_view path);

/// Whether a file is of a type and a size that get compressed forms and deltas.
bool gets_forms(std::string_view path, std::uint64_t size);

/// The immutable files of one release that can be dictionaries (RFC 9842), by their families.
///
/// A bundler may write several files of one family, such as index-*.js, in one build. A browser
/// offers only one dictionary, and the longest pattern wins (§2.2.3). So the largest file has a
/// longer one, since its delta saves the most.
class Families {
 public:
  Families(const Release& release, const Immutables& immutables);

  /// The value of Use-As-Dictionary for one of the files, or empty.
  std::string announcement_of(const std::string& path, std::uint64_t size) const;
  bool is_largest(const std::string& path) const;
  /// The file that took the place of one from another release: the nearest in size of its family.
  /// Empty if there is none.
  std::string successor_of(const std::string& path, std::uint64_t size) const;

 private:
  std::map<std::string, std::multimap<std::uint64_t, std::string>> members_;  // By size.
};

}  // namespace baton::deploy
