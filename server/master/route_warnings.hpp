#pragma once

#include "config/config.hpp"

namespace baton::master {

/// Warns of routes that are valid and cannot do what they say, by routing a sample path of each.
void warn_of_routes(const config::Config& config, config::Diagnostics& diagnostics);

}  // namespace baton::master
