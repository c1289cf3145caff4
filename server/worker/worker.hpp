#pragma once

namespace baton::worker {

/// If the master has started this process as a worker, serves until it exits. Otherwise returns.
void run_if_worker();

}  // namespace baton::worker
