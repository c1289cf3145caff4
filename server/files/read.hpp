#pragma once

#include <cstdint>
#include <span>

#include "server/files/open.hpp"

namespace baton::files {

/// Fills `buffer` from `offset`. On failure errno has the cause: 0 if the file ends too soon, and
/// EAGAIN if this needs the pool.
bool read_exactly(int fd, std::uint64_t offset, std::span<char> buffer, Thread thread);

}  // namespace baton::files
