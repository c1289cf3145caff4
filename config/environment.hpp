#pragma once

#include "config/document.hpp"

namespace baton::config {

/// Replaces ${NAME} and ${NAME:-default} in every string below `node`. "$${" stands for "${".
void expand_environment(Node& node, Diagnostics& diagnostics);

}  // namespace baton::config
