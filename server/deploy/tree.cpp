#include "server/deploy/tree.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "core/fd.hpp"
#include "server/http/deploy_paths.hpp"

namespace baton::deploy {
namespace {

TreeEntry describe_entry(const std::filesystem::directory_entry& entry) {
  using enum TreeEntry::Type;
  if (entry.is_symlink()) return {link, std::filesystem::read_symlink(entry)};
  return {entry.is_regular_file() ? file : entry.is_directory() ? folder : special};
}

void add_entries(const std::string& top, const std::string& folder, Unreadable unreadable,
                 Tree& tree) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(top + folder, error);
  if (error && unreadable == Unreadable::fail) {
    throw std::runtime_error(
        fmt::format("cannot read {}{}: {}", top, folder, error_text(error.value())));
  }
  for (const std::filesystem::directory_entry& entry : entries) {
    const std::string path = folder + '/' + entry.path().filename().string();
    if (http::names_deploy_folder(path)) continue;
    const TreeEntry& added = tree[path] = describe_entry(entry);
    if (added.type == TreeEntry::Type::folder) add_entries(top, path, unreadable, tree);
  }
}

}  // namespace

Tree list_tree(const std::string& folder, Unreadable unreadable) {
  Tree tree;
  add_entries(folder, "", unreadable, tree);
  return tree;
}

bool has_file(const Tree& tree, std::string_view path) {
  const auto found = tree.find(path);
  return found != tree.end() && found->second.type == TreeEntry::Type::file;
}

}  // namespace baton::deploy
