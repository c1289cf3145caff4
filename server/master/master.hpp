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

/// If a running master is trying this binary, takes the test and returns true. Throws if it fails.
bool run_if_on_trial(Invocation invocation);

}  // namespace baton::master
