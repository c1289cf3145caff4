#pragma once

#include <chrono>

namespace baton {

/// CLOCK_MONOTONIC: the same in every process, and it ignores clock changes and suspends.
using TimePoint = std::chrono::steady_clock::time_point;
using Duration = std::chrono::milliseconds;

using namespace std::chrono_literals;

/// Where the event loop gets the time. Tests pass one that they move by hand.
using Clock = TimePoint (*)();

inline TimePoint steady_now() {
  return std::chrono::steady_clock::now();
}

}  // namespace baton
