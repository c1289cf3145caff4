#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "config/document.hpp"
#include "server/nginx/syntax.hpp"

// Reads nginx's values and makes baton's. What does not fit throws Untranslatable.
namespace baton::nginx {

using config::Node;
using Names = std::vector<std::string>;

/// The folder that Debian's nginx takes relative roots and logs from.
constexpr const char* default_prefix = "/usr/share/nginx";

/// A time such as "1h 30m", in seconds.
std::uint64_t read_seconds(std::string_view text);
/// A size such as "8k", in bytes.
std::uint64_t read_size(std::string_view text);
std::string size_text(std::uint64_t bytes);
/// A file's absolute path. It must have no variables.
std::string file_path(const std::string& folder, const std::string& name);
/// The value for `access_log`, or for a key of `[log]`.
std::string log_target(const Directive& log);

/// Returns `text` if `parser`, which is one of the config's own, takes it as the value of `key`.
template <class Parser>
std::string accepted(const Parser& parser, const std::string& text, const std::string& key = {}) {
  if (!is_text(text)) throw Untranslatable("the result would not be text in UTF-8");
  Node node = config::string_node(text);
  node.key = key;
  node.where.source = std::make_shared<config::Source>();
  parser(node);
  return text;
}

/// Adds a key to a table of the new config. An empty table is left out.
template <class Value>
void put(Node& table, const std::string& key, const Value& value) {
  Node node;
  if constexpr (std::is_same_v<Value, Node>) {
    if (value.kind == Node::Kind::table && value.children.empty()) return;
    node = value;
  } else if constexpr (std::is_same_v<Value, Names>) {
    node.kind = Node::Kind::array;
    for (const std::string& item : value) node.children.push_back(config::string_node(item));
  } else if constexpr (std::is_same_v<Value, bool>) {
    node = config::boolean_node(value);
  } else if constexpr (std::is_integral_v<Value>) {
    node = {.kind = Node::Kind::integer, .number = static_cast<std::int64_t>(value)};
  } else {
    node = config::string_node(value);
  }
  node.key = key;
  table.children.push_back(std::move(node));
}

}  // namespace baton::nginx
