#pragma once

#include "config/config.hpp"
#include "config/table.hpp"

namespace baton::config {

/// Reads `proxy` and its companions. Nothing if the table has none of them.
std::optional<Forwarding> read_forwarding(Table& table);

}  // namespace baton::config
