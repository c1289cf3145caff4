#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/fd.hpp"
#include "core/output_queue.hpp"
#include "core/thread_pool.hpp"

namespace baton::net {

/// Keeps the cached bodies that are sent most in a memory file too. From there sendfile takes them
/// without a copy, which saves a quarter of the benchmark's 100 KiB row. The original file would
/// not do, since a write to it could change bytes that are on their way. A memory file is never
/// written again once it is in use: other bodies get a new one.
class HotBodies : Pinned {
 public:
  struct Place {
    int descriptor;
    std::uint64_t offset;
  };

  HotBodies(std::unique_ptr<Executor> thread, MemoryBudget memory)
      : memory_(std::move(memory)), thread_(std::move(thread)) {}

  /// Where sendfile finds the bytes of `run`, if they are there and are enough to be worth a call.
  std::optional<Place> find(const OutputQueue::Run& run) const {
    return run.size >= min_size ? look_up(run) : std::nullopt;
  }

  /// The first `count` bytes of `runs` have been sent, in whichever way.
  void note_sent(std::span<const OutputQueue::Run> runs, std::size_t count) {
    if (count >= min_size) tally(runs, count);
  }

  /// The file only saves time, so it goes before any connection is closed for memory, and when a
  /// reload has lowered the limit.
  void keep_to_budget() {
    if (file_.fd && (memory_.used() > memory_.limit() || file_.charge.size() > room())) release();
  }
  void release();

  // Below this, a copy costs less than a call of its own.
  static constexpr std::size_t min_size = 32 * 1024;
  static constexpr std::size_t capacity = 4 * 1024 * 1024;
  // So that making a file costs little beside the sends between one file and the next.
  static constexpr std::size_t bytes_between_reviews = 64 * capacity;

 private:
  using Body = std::shared_ptr<const SharedBytes>;

  struct Entry {
    Body::weak_type body;  // Once it has expired, its address may be another body's.
    std::size_t bytes_sent = 0;
    std::optional<std::uint64_t> offset;
  };

  struct MemoryFile {
    UniqueFd fd;
    MemoryBudget::Charge charge;
  };

  /// The file may stay for good, so it must leave room for compression and listings.
  std::size_t room() const { return std::min(capacity, memory_.limit() / 4); }
  std::optional<Place> look_up(const OutputQueue::Run& run) const;
  void tally(std::span<const OutputQueue::Run> runs, std::size_t count);
  std::vector<Body> hottest() const;
  void review();
  void use(MemoryFile file, std::span<const Body> bodies);

  MemoryBudget memory_;
  std::unordered_map<const SharedBytes*, Entry> entries_;
  std::size_t bytes_sent_ = 0;  // Since the last review.
  MemoryFile file_;
  std::unique_ptr<Executor> thread_;
};

}  // namespace baton::net
