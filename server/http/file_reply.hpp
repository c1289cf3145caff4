#pragma once

#include <ctime>

#include "server/http/file.hpp"
#include "server/http/request.hpp"
#include "server/http/response.hpp"

namespace baton::http {

/// Answers a GET or HEAD for `file` with 200, 206 or 304, and that reply's fields and body.
/// For 412 and 416 it sets the status and leaves the body to the caller. If `file` is a compressed
/// form, the conditions go by `original`, which is otherwise `file` itself.
void reply_with_file(const Request& request, const File& original, const File& file,
                     std::time_t now, Response& response);

/// Whether a compressed form could be part of the answer. It cannot be for a range, since a slice
/// of a compressed stream is of use to nobody; for If-Match, which takes only the strong tag; or if
/// the client has the content already.
bool has_use_for_form(const Request& request, const File& original);

}  // namespace baton::http
