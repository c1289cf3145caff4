#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Making text from users or files safe to embed. Bytes that are not UTF-8 become U+FFFD in JSON
// and HTML. The escaped text has at most `max_size` bytes, ending in "..." if the text had to be
// cut.
namespace baton {

/// Quotes, backslashes and all but printable ASCII become \xHH, as in nginx's logs.
void append_log_escaped(std::string& out, std::string_view text, std::size_t max_size);

/// For messages that people read: only control characters and bytes that are not UTF-8 become \xHH.
std::string printable(std::string_view text, std::size_t max_size = 400);

/// Without the surrounding quotes.
void append_json_escaped(std::string& out, std::string_view text, std::size_t max_size = -1);

std::string html_escaped(std::string_view text);

}  // namespace baton
