#include "config/includes.hpp"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "config/environment.hpp"
#include "config/load.hpp"
#include "config/values.hpp"
#include "core/fd.hpp"
#include "core/file_version.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

constexpr std::size_t max_include_depth = 16;

using FileId = std::pair<std::uint64_t, std::uint64_t>;

FileId id_of(const std::string& path) {
  const FileVersion version = FileVersion::of(path);
  return {version.device, version.inode};
}

/// Only a pattern may match nothing: an empty sites/ folder is normal, a missing file is not.
std::vector<std::string> find_files(Node& node) {
  const std::string pattern = as_text(node);
  if (pattern.find_first_of("*?[") == pattern.npos) return {as_path(node)};
  return expand_glob(absolute_path(glob_escaped(node.where.source->folder), pattern));
}

std::list<Node> take_key(Node& table, std::string_view key) {
  std::list<Node> taken;
  const auto found = std::find_if(table.children.begin(), table.children.end(),
                                  [&](const Node& child) { return child.key == key; });
  if (found != table.children.end()) taken.splice(taken.end(), table.children, found);
  return taken;
}

class Includer {
 public:
  explicit Includer(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  /// Returns the document without its `site` and `include` keys.
  Node parse(Source source) {
    chain_.push_back(id_of(source.name));
    seen_.insert(chain_.back());
    total_size_ += source.text.size();
    Node document = parse_document(std::make_shared<const Source>(std::move(source)), item_count_,
                                   diagnostics_);
    expand_environment(document, diagnostics_);
    for (Node& list : take_key(document, "site")) add_sites(list);
    for (Node& include : take_key(document, "include")) {
      if (include.kind != Node::Kind::array) follow(include);
      for (Node& pattern : include.children) follow(pattern);
    }
    chain_.pop_back();
    return document;
  }

  std::list<Node> sites;

 private:
  void add_sites(Node& list) {
    if (list.kind == Node::Kind::array) return sites.splice(sites.end(), list.children);
    diagnostics_.add(list.where, "each site is a table that starts with [[site]]");
    if (list.kind == Node::Kind::table) sites.push_back(std::move(list));
  }

  void follow(Node& pattern) {
    if (pattern.origin == Node::Origin::failed_expansion) return;
    try {
      for (const std::string& path : find_files(pattern)) include(path);
    } catch (const std::exception& error) {
      diagnostics_.add(pattern.where, fmt::format("include: {}", error.what()));
    }
  }

  void include(const std::string& path) {
    Source source = read_source(path);
    source.is_included = true;
    const FileId id = id_of(path);
    if (std::count(chain_.begin(), chain_.end(), id) > 0) {
      throw std::invalid_argument(path + " includes itself, in a loop");
    }
    if (seen_.contains(id)) return;
    if (chain_.size() > max_include_depth) throw std::invalid_argument("nested too deeply");
    if (total_size_ + source.text.size() > max_config_size) {
      throw std::invalid_argument(
          fmt::format("the files together are larger than the limit of {} bytes", max_config_size));
    }
    for (const Node& other : parse(std::move(source)).children) {
      diagnostics_.add(other.key_where, fmt::format("an included file holds only [[site]] tables "
                                                    "and include, not {}",
                                                    quote(other.key)));
    }
  }

  Diagnostics& diagnostics_;
  std::vector<FileId> chain_;
  std::set<FileId> seen_;
  std::size_t total_size_ = 0;
  std::size_t item_count_ = 0;
};

}  // namespace

std::string glob_escaped(std::string_view path) {
  std::string escaped;
  for (const char c : path) escaped.append(contains("*?[\\", c) ? "\\" : "") += c;
  return escaped;
}

std::vector<std::string> expand_glob(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&::globfree)> owner(&found, ::globfree);
  const auto is_fatal = [](const char*, int error) { return error == EACCES ? 1 : 0; };
  if (::glob(pattern.c_str(), 0, is_fatal, &found) == GLOB_ABORTED) {
    throw std::invalid_argument("a folder on the way may not be read");
  }
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

Node parse_with_includes(Source source, Reading& reading) {
  if (reading.on_key_use) reading.on_key_use("", "include", {KeyUse::Shape::list, as_text});
  Includer includer(reading.diagnostics);
  Node document = includer.parse(std::move(source));
  reading.keys_by_section[""].emplace_back("include");
  if (includer.sites.empty()) return document;
  Node& sites = document.children.emplace_back(array_node(std::move(includer.sites)));
  sites.key = "site";
  sites.where = document.where;
  return document;
}

Source read_source(const std::string& path) {
  const std::string absolute = absolute_path(path);
  return {.name = path,
          .folder = absolute.substr(0, absolute.rfind('/')),
          .text = read_file(path, max_config_size)};
}

}  // namespace baton::config
