#pragma once

#include <fcntl.h>

#include <cstddef>
#include <cstdint>

#include "core/fd.hpp"

namespace baton::files {

/// The only flags that baton gives to openat2.
enum class OpenFlags : int {
  stat = O_PATH | O_CLOEXEC,
  folder = O_PATH | O_DIRECTORY | O_CLOEXEC,
  listing = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
  // O_NONBLOCK, or opening a FIFO would wait for a writer.
  reading = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
};

/// `resolve` is a set of RESOLVE_ flags. On failure errno has the cause.
UniqueFd openat2(int folder, const char* path, OpenFlags flags, std::uint64_t resolve);

/// A read-only table of every `open_how` that openat2() above can pass.
///
/// A seccomp filter cannot see flags that are behind a pointer. But it can demand that the pointer
/// is to a row of this table, and refuse every call that could change the table. For that, the
/// table lies below all other memory: a range that starts above it cannot include it.
struct OpenHowTable {
  static constexpr std::uintptr_t address = 0x100000;
  static constexpr std::size_t row_size = 32;
  static constexpr std::size_t size = 256 * row_size;
  /// Where its mapping ends, with the largest pages in use.
  static constexpr std::uintptr_t end = address + 64 * 1024;

  /// From now on openat2() uses the table. Call it before any thread starts.
  /// Returns false if the address is not to be had.
  static bool install();
};

}  // namespace baton::files
