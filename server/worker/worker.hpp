#pragma once

#include "server/worker/setup.hpp"

namespace baton::worker {

/// The life of a worker process, from just after the fork until it exits.
[[noreturn]] void run(Setup setup);

}  // namespace baton::worker
