#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace baton::http {

/// "Sun, 06 Nov 1994 08:49:37 GMT" (RFC 9110 §5.6.7).
std::string format_date(std::time_t time);

/// Takes that form and the two obsolete ones.
std::optional<std::time_t> parse_date(std::string_view text);

/// `time` in UTC, by a format of strftime.
std::string format_time(const char* format, std::time_t time);

}  // namespace baton::http
