#pragma once

#include "config/config.hpp"

namespace baton::config {

/// Reads lines of "name:hash". A line that could never let anybody in is an error.
Users parse_htpasswd(const std::shared_ptr<const Source>& source, Diagnostics& diagnostics);

}  // namespace baton::config
