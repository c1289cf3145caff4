#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"

namespace baton::config {

/// Appends `pattern` to `out`, but for each `{name}` calls `append_value(name)`.
template <class Append>
void expand(std::string_view pattern, std::string& out, const Append& append_value) {
  while (contains(pattern, '{')) {
    out += take_until(pattern, '{');
    append_value(take_until(pattern, '}'));
  }
  out += pattern;
}

/// The name of each `{name}`. Throws std::invalid_argument if the last is not closed.
inline std::vector<std::string_view> placeholders_in(std::string_view pattern) {
  if (contains(pattern.substr(pattern.rfind('}') + 1), '{'))
    throw std::invalid_argument("a { has no }");
  std::vector<std::string_view> names;
  std::string unused;
  expand(pattern, unused, [&](std::string_view name) { names.push_back(name); });
  return names;
}

}  // namespace baton::config
