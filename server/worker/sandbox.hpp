#pragma once

namespace baton::worker {

/// Confines this process for good: it can read files and use the descriptors that it has or is
/// given, but cannot write or create files, run programs, open connections or signal others.
/// Call it before any thread starts. Throws if the kernel refuses.
void confine();

}  // namespace baton::worker
