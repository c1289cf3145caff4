#pragma once

#include <memory>
#include <set>
#include <string>

#include "server/deploy/manifest.hpp"
#include "server/deploy/tree.hpp"
#include "server/http/rule_files.hpp"

namespace baton::deploy {

/// A folder that is served as a site, or was, or is about to be.
struct Release {
  /// A folder without a manifest counts as adopted. It reads the files, to find those edited.
  static Release open(const std::string& folder);

  /// Also for one that it only keeps.
  bool has_file(const std::string& path) const;
  std::uint64_t size_of(const std::string& path) const;
  /// For a file that is small enough to have stored forms.
  std::string read(const std::string& path) const;
  /// As http::make_data_stem(). It reads the file.
  std::string data_stem_of(const std::string& path) const;
  /// The text of a file. Empty if there is none, or if a link leads out of the release.
  std::string read_if_inside(std::string_view path) const;
  /// Those of a site whose root is `root`, which is a folder of the release or empty for its top.
  std::unique_ptr<const http::RuleFiles> read_rule_files(const std::string& root = "") const;

  std::string folder;  // Empty before the first deploy.
  Manifest manifest;
  Tree tree;  // Its own entries, and not those that it keeps.
  Stems stems;
  std::set<std::string> edited;  // The files that have gone, or no longer match `stems`.
};

}  // namespace baton::deploy
