#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.hpp"
#include "config/document.hpp"
#include "core/clock.hpp"

// Parsers for Table. Each throws std::invalid_argument saying what would be right.
namespace baton::config {

template <class T>
using Parser = std::function<T(Node&)>;

std::string as_text(Node& node);
bool as_boolean(Node& node);
bool is_false(const Node& node);
/// Made absolute from the folder of the file that holds it. Links are not resolved.
std::string as_path(Node& node);
/// A path for a file that baton creates, so it may not be written as a folder's.
std::string as_file_path(Node& node);
/// "stdout", "stderr", "off" or a path.
std::string as_log_target(Node& node);
SecretFile as_secret_file(Node& node);

std::int64_t as_integer(Node& node, std::int64_t min, std::int64_t max);
/// "auto" gives nothing.
Parser<std::optional<std::size_t>> count_or_auto(std::size_t max);
/// The bounds are written as in a config: "1KiB", "10s".
Parser<std::size_t> size_between(std::string_view min, std::string_view max);
Parser<std::optional<std::size_t>> size_or_auto(std::string_view min, std::string_view max);
Parser<Duration> duration_from(std::string_view min);

std::size_t index_among(Node& node, const std::vector<std::string_view>& names);

template <class Enum>
struct OneOf {
  Enum operator()(Node& node) const { return static_cast<Enum>(index_among(node, names)); }

  std::vector<std::string_view> names;
};

/// `names` are in the order of the enumerators.
template <class Enum>
OneOf<Enum> one_of(std::vector<std::string_view> names) {
  return {std::move(names)};
}

/// `path` as seen from `folder`, without "." segments or a trailing slash.
std::string absolute_path(const std::string& folder, const std::string& path);

}  // namespace baton::config
