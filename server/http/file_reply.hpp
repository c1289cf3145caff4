#pragma once

#include <ctime>

#include "server/http/file.hpp"
#include "server/http/request.hpp"
#include "server/http/response.hpp"

namespace baton::http {

/// Answers a GET or HEAD for `file` with 200, 206 or 304, and that reply's fields and body.
/// For 412 and 416 it sets the status and leaves the body to the caller.
void reply_with_file(const Request& request, const File& file, std::time_t now, Response& response);

}  // namespace baton::http
