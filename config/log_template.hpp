#pragma once

#include <string>
#include <string_view>

namespace baton::config {

/// What a line of the access log holds, as in "{client} {status} {header.cf-ray}".
struct LogTemplate {
  /// Throws std::invalid_argument saying what would be right.
  static LogTemplate parse(std::string_view text);

  static constexpr std::string_view header_prefix = "header.";

  std::string text;  // For config::expand().
  std::size_t field_count = 0;
};

}  // namespace baton::config
