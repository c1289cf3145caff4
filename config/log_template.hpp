#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton::config {

/// What a line of the access log holds, as in "{client} {status} {header.cf-ray}".
struct LogTemplate {
  enum class Field {
    client,
    user,
    time,
    time_local,
    time_ms,
    scheme,
    tls_version,
    host,
    method,
    target,
    protocol,
    status,
    reason,
    bytes,
    encoding,
    duration,
    duration_ms,
    referer,
    user_agent,
    request_id,
    header,
  };

  struct Part {
    std::string before;
    Field field{};
    std::string header_name;
  };

  /// Throws std::invalid_argument saying what would be right.
  static LogTemplate parse(std::string_view text);

  std::vector<Part> parts;
  std::string end;
};

}  // namespace baton::config
