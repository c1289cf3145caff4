#pragma once

#include <ctime>

#include "server/http/file.hpp"
#include "server/http/request.hpp"

namespace baton::http {

enum class Precondition { passed, not_modified, failed };

/// Evaluates the conditional fields of a GET or HEAD in the order of RFC 9110 §13.2.2.
Precondition check_preconditions(const Request& request, const File& file);

/// Whether the Range field applies, given If-Range (RFC 9110 §13.1.5). It applies to HEAD too,
/// which is how DuckDB and other readers of remote files find out that ranges work.
bool range_applies(const Request& request, const File& file, std::time_t now);

}  // namespace baton::http
