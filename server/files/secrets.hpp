#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "server/files/file_system.hpp"

namespace baton::files {

/// Files that are never served, even from inside a root: passwords and private keys.
class Secrets {
 public:
  Secrets() = default;
  /// By their full paths, as they were when the config was loaded.
  explicit Secrets(const std::map<std::string, FileVersion>& files);

  /// Whether the file that was found at `path` is one of them, by any name.
  bool has(std::string_view path, const FileVersion& file, FileSystem& file_system) const;
  /// Whether has() could be true. It asks no file system.
  bool may_have(std::string_view path, const FileVersion& file) const;
  bool has_same_paths(const Secrets& other) const { return paths_by_name_ == other.paths_by_name_; }

 private:
  std::multimap<std::string, std::string> paths_by_name_;  // In lower case.
  std::multimap<std::uint64_t, std::pair<std::string, FileVersion>> by_inode_;
};

}  // namespace baton::files
