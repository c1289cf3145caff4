#include "core/invariant.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "core/fd.hpp"

namespace baton {

void fail_invariant(std::string_view claim) {
  // The error log is written by a thread, which would not get to it before the abort.
  write_all(STDERR_FILENO,
            fmt::format("baton: a bug: this should hold, but does not: {}\n", claim));
  std::abort();
}

}  // namespace baton
