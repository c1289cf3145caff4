#pragma once

#include "config/table.hpp"

namespace baton::config {

/// For one file, and for all together. Room for some 20,000 sites.
constexpr std::size_t max_config_size = 8 * 1024 * 1024;

/// A pattern for glob(3) that matches just `path`.
std::string glob_escaped(std::string_view path);
/// The files that match, sorted. Throws std::invalid_argument if a folder may not be read.
std::vector<std::string> expand_glob(const std::string& pattern);

/// Parses `source` and reads the environment into it. The sites of the files that it includes are
/// appended to its own, and its `include` key is removed.
Node parse_with_includes(Source source, Reading& reading);

}  // namespace baton::config
