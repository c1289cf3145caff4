#pragma once

#include "config/table.hpp"

namespace baton::config {

/// Parses `source` and reads the environment into it. The sites of the files that it includes are
/// appended to its own, and its `include` key is removed.
Node parse_with_includes(Source source, Reading& reading);

}  // namespace baton::config
