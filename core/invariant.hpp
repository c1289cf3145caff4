#pragma once

#include <string_view>

namespace baton {

[[noreturn]] void fail_invariant(std::string_view claim);

/// Aborts unless `holds`, in release builds too. The master replaces a worker that dies, which is
/// better than one that goes on and may send the wrong bytes. Never use it for a client's input.
inline void invariant(bool holds, std::string_view claim) {
  if (!holds) [[unlikely]] {
    fail_invariant(claim);
  }
}

}  // namespace baton
