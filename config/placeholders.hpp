#pragma once

#include <string>
#include <string_view>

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

}  // namespace baton::config
