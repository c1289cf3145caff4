#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "config/document.hpp"

namespace baton::config {

/// One way in which the code reads a key. The schema is made from these.
struct KeyUse {
  enum class Shape { value, list, entries, table, tables };

  Shape shape = Shape::value;
  std::function<void(Node&)> parse;  // Of a value, an item or an entry.
  bool takes_text = true;
  std::vector<std::string_view> words;  // If it takes only these.
  std::string_view inner_section;       // Of a table.
};

using OnKeyUse = std::function<void(std::string_view section, std::string_view key, const KeyUse&)>;

}  // namespace baton::config
