#pragma once

#include "server/master/invocation.hpp"

namespace baton::master {

/// Serves until it is told to stop. Throws if start-up fails.
void run(const Invocation& invocation);

}  // namespace baton::master
