#pragma once

#include <map>
#include <string>

namespace baton::deploy {

struct TreeEntry {
  enum class Type { file, folder, link, special };

  Type type = Type::file;
  std::string link_target;

  bool operator==(const TreeEntry&) const = default;
};

/// The entries below a folder, by paths that start with a slash. A folder comes before its entries.
using Tree = std::map<std::string, TreeEntry, std::less<>>;

enum class Unreadable { fail, skip };

/// It follows no link, and leaves out the data of deploys.
Tree list_tree(const std::string& folder, Unreadable unreadable);

bool has_file(const Tree& tree, std::string_view path);

}  // namespace baton::deploy
