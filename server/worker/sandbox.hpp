#pragma once

#include <string>

namespace baton::worker {

/// Confines this process for good: it can read files and use the descriptors that it has or is
/// given, but cannot write or create files, run programs, open connections or signal others.
/// Call it before any thread starts. Throws if the kernel refuses seccomp.
/// Returns a line for the log that says what is in force, and whether that costs speed.
std::string confine();

}  // namespace baton::worker
