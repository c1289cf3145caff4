#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "core/file_version.hpp"

namespace baton::files {

/// Files that are never served, even from inside a root: passwords and private keys.
class Secrets {
 public:
  explicit Secrets(const std::map<std::string, FileVersion>& files) {
    for (const auto& [path, version] : files) {
      paths_by_name_.emplace(name_of(path), path);
      inodes_.emplace(version.device, version.inode);
    }
  }

  /// `path` and `status` are of a file that is about to be served.
  bool has(const std::string& path, const struct stat& status) const {
    if (inodes_.empty()) return false;
    if (inodes_.contains({status.st_dev, status.st_ino})) return true;
    // It may have replaced a secret since the config was loaded.
    const auto [first, last] = paths_by_name_.equal_range(name_of(path));
    return std::any_of(first, last, [&](const auto& entry) {
      const FileVersion secret = FileVersion::of(entry.second);
      return secret.device == status.st_dev && secret.inode == status.st_ino;
    });
  }

 private:
  static std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

  std::multimap<std::string, std::string> paths_by_name_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> inodes_;
};

}  // namespace baton::files
