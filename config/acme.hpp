#pragma once

#include "config/table.hpp"

namespace baton::config {

/// Reads [acme], and points each site with `certificate = "acme"` at its file in the storage.
/// `config` must have its sites.
void read_acme(Table& top, Config& config);

}  // namespace baton::config
