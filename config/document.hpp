#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "config/diagnostics.hpp"

// TOML in and out. This is the only unit that sees toml++.
namespace baton::config {

struct Node {
  enum class Kind { string, integer, boolean, array, table, other };
  enum class Origin { file, environment, failed_expansion };

  Kind kind = Kind::table;
  std::string text;         // Of a string.
  std::int64_t number = 0;  // Of an integer or a boolean.
  std::list<Node> children;
  Position where;
  Origin origin = Origin::file;

  std::string key;  // Of a table's child.
  Position key_where;
  std::string comment;  // Whole lines, which are printed above a key or a table's header.
};

Node string_node(std::string text);
Node boolean_node(bool value);
Node array_node(std::list<Node> items);

/// After a syntax error, which goes to `diagnostics`, the result is an empty node of kind `other`.
/// `item_count` counts the keys, values and tables of all files of one config, against a limit.
Node parse_document(const std::shared_ptr<const Source>& source, std::size_t& item_count,
                    Diagnostics& diagnostics);

/// TOML that parses to the same tree.
std::string print_document(const Node& root);

/// `text` as a TOML string in which nothing reads the environment.
std::string quote(std::string_view text);

}  // namespace baton::config
