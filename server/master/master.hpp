#pragma once

#include <stdexcept>

#include "server/master/invocation.hpp"

namespace baton::master {

/// A failure of a master that had been serving. Unlike a failed start, it is worth another try.
class Crash : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Serves until it is told to stop. Throws if start-up fails.
void run(const Invocation& invocation);

}  // namespace baton::master
