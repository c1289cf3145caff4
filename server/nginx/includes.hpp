#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/nginx/report.hpp"
#include "server/nginx/syntax.hpp"

namespace baton::nginx {

/// For a config with all its includes, counting a file as often as it is included.
constexpr std::size_t max_input_size = 16 * 1024 * 1024;

/// Where included files come from.
struct Files {
  /// The paths that match a glob, sorted.
  std::function<std::vector<std::string>(const std::string& pattern)> find;
  /// Throws if the file cannot be read.
  std::function<std::string(const std::string& path)> read;
};

struct Tree {
  /// Each `include` is replaced by its files. One stays only if they could not be read.
  Directive top;
  /// That of nginx.conf, where the relative paths of includes, keys and passwords start.
  std::string folder;
};

/// `text` is the file at the absolute `path`. If it is the output of `nginx -T`, it has its own
/// includes, and `files` is not used.
Tree read_tree(const std::string& path, std::string_view text, const Files& files, Report& report);

}  // namespace baton::nginx
