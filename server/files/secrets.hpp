#pragma once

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
      paths_.insert(path);
      inodes_.emplace(version.device, version.inode);
    }
  }

  /// The inode catches other paths to the file, and the path catches a file that replaced it.
  bool has(const std::string& root, const std::string& path, const struct stat& status) const {
    return !paths_.empty() &&
           (inodes_.contains({status.st_dev, status.st_ino}) || paths_.contains(root + path));
  }

 private:
  std::set<std::string> paths_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> inodes_;
};

}  // namespace baton::files
