#include "server/files/secrets.hpp"

#include "core/text.hpp"

namespace baton::files {
namespace {

std::string name_of(std::string_view path) {
  return lower_case(path.substr(path.rfind('/') + 1));
}

bool is_same_inode(const FileVersion& a, const FileVersion& b) {
  return a.device == b.device && a.inode == b.inode;
}

bool looks_the_same(const FileVersion& a, const FileVersion& b) {
  return a.device == b.device && a.size == b.size && a.modified == b.modified;
}

}  // namespace

Secrets::Secrets(const std::map<std::string, FileVersion>& files) {
  for (const auto& [path, version] : files) {
    paths_by_name_.emplace(name_of(path), path);
    by_inode_.emplace(version.inode, std::pair(path, version));
  }
}

bool Secrets::may_have(std::string_view path, const FileVersion& file) const {
  return by_inode_.contains(file.inode) || paths_by_name_.contains(name_of(path));
}

bool Secrets::has(std::string_view path, const FileVersion& file, FileSystem& file_system) const {
  if (by_inode_.empty()) return false;
  // An inode's number alone proves nothing: once a secret is replaced, a new page may get it.
  for (auto [entry, end] = by_inode_.equal_range(file.inode); entry != end; ++entry) {
    const auto& [secret, as_loaded] = entry->second;
    if (as_loaded.device != file.device) continue;
    if (looks_the_same(file, as_loaded)) return true;
    if (is_same_inode(file, file_system.stat(secret.c_str()).version)) return true;
  }
  // It may have replaced a secret since then, or be one under a spelling with its own number.
  for (auto [entry, end] = paths_by_name_.equal_range(name_of(path)); entry != end; ++entry) {
    const FileVersion secret = file_system.stat(entry->second.c_str()).version;
    if (is_same_inode(file, secret)) return true;
    if (looks_the_same(file, secret) && file.changed == secret.changed) return true;
  }
  return false;
}

}  // namespace baton::files
