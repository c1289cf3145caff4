#pragma once

#include "config/config.hpp"

namespace baton::config {

/// Reads lines of "name:hash". A line that cannot be used gets a warning and admits nobody.
/// Only the first line for a name counts, as in nginx and Apache, even if it locks the user out.
Users parse_htpasswd(const std::shared_ptr<const Source>& source, Diagnostics& diagnostics);

}  // namespace baton::config
