#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/fd.hpp"

// Passing state through an exec: to a worker, connector, order, trial or upgraded master.
// The state is in a memory file, and an environment variable holds the number of its descriptor.
namespace baton::ipc {

/// Runs `binary` in this process, with `state` and `others` still open. If that fails, it returns
/// with errno set and nothing changed.
void exec_with_state(const std::string& binary, std::vector<std::string> arguments,
                     const char* variable, int state, std::span<const int> others = {});

/// The same with the binary that runs, even if another has replaced it on disk. Throws if it fails.
[[noreturn]] void exec_self(const std::vector<std::string>& arguments, const char* variable,
                            int state, std::span<const int> others = {});

/// In the new program. The result is not open unless `variable` is set.
UniqueFd take_state_file(const char* variable);

}  // namespace baton::ipc
