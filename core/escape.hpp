#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Making text from users or files safe to embed. Bytes that are not UTF-8 become U+FFFD in JSON
// and HTML. At most `max_size` bytes are appended, ending in "..." if the text had to be cut.
namespace baton {

/// Quotes, backslashes and all but printable ASCII become \xHH, as in nginx's logs.
void append_log_escaped(std::string& out, std::string_view text, std::size_t max_size);

/// For messages that people read: only control characters and bytes that are not UTF-8 become \xHH.
void append_message_escaped(std::string& out, std::string_view text, std::size_t max_size);

/// Without the surrounding quotes.
void append_json_escaped(std::string& out, std::string_view text, std::size_t max_size = -1);

std::string html_escaped(std::string_view text);

}  // namespace baton
