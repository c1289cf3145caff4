#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "server/ipc/close_reason.hpp"

// A worker's figures, in memory that it shares with the master. The layout is part of the protocol.
namespace baton::ipc {

/// Only the worker writes, so counting needs no lock and no atomic addition.
class Counter {
 public:
  std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) { set(get() + amount); }

 private:
  std::atomic<std::uint64_t> value_;
};

/// The upper bounds of the duration histogram's buckets, in microseconds.
constexpr auto duration_bounds = std::to_array<std::uint64_t>(
    {100, 500, 1000, 5000, 10'000, 50'000, 100'000, 500'000, 1'000'000, 10'000'000, 60'000'000});

/// What only grows, and is summed over all workers that ever ran. New ones go at the end.
enum class Total : std::size_t {
  connections,
  evictions,
  cache_hits,
  cache_misses,
  compressions,
  lost_log_lines,
  duration_microseconds,
  backends_unreachable,
  bad_backend_replies,
  backend_timeouts,
};
constexpr std::size_t total_count = 32;
constexpr std::size_t max_close_reasons = 32;

struct SiteStats {
  static constexpr int status_shift = 48;

  Counter bytes;
  /// Each has a status above status_shift, and its count below. They fill in order of first use.
  std::array<Counter, 63> statuses;

  void count(int status);
};

struct WorkerStats {
  Counter open_connections;
  Counter cache_bytes;
  Counter turns;  // Of the loop, or `exiting`.
  static constexpr std::uint64_t exiting = UINT64_MAX;
  std::array<Counter, total_count> totals;
  std::array<Counter, duration_bounds.size() + 1> durations;
  std::array<std::array<Counter, max_close_reasons>, 2> closes;  // By Closed and CloseReason.

  Counter& operator[](Total total) { return totals[static_cast<std::size_t>(total)]; }
  void count_duration(std::chrono::microseconds duration);
};

/// The place among the sites' counters for requests that reached no site.
constexpr std::size_t no_site_slot = 0;

}  // namespace baton::ipc
