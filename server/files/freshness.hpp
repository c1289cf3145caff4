#pragma once

#include <string>
#include <string_view>

#include "core/event_loop.hpp"
#include "server/files/snapshot.hpp"
#include "server/files/watch_tree.hpp"

namespace baton::files {

/// When something was last compared with the disk, and what has watched it since.
struct Check {
  std::uint64_t turn = 0;
  TimePoint time;
  PathWatch watch;
  bool was_read_under_watch = false;  // Until then, the watch vouches for nothing.
};

/// The time since the file last changed, or until then if the clock has been set back.
std::chrono::duration<double> age_of(const FileVersion& version, const timespec& now);
/// Whether any further change to the file is sure to move its timestamps.
bool is_settled(const FileVersion& version, const timespec& now);

/// Decides whether what was learned about a path still holds, without waiting for a disk.
///
/// A turn reads all its requests before it answers any, so one check in a turn comes after every
/// request of that turn or an earlier one. For all watched paths together, that check is one look
/// at the kernel's events. Any other path costs a stat for each segment.
class Freshness : Pinned {
 public:
  /// Where a cached file or a missing path stands. The first that fits counts.
  enum class State : std::uint8_t {
    confirmed,      // It was compared with the disk after the request was read.
    remote,         // Even a stat may wait.
    newly_watched,  // Its watch is younger than its bytes.
    disturbed,      // Its watch has had an event.
    unsettled,      // It changed so lately that it could change again with the same timestamps.
    watched,        // Its watch is quiet.
    polled,         // It has no watch, or has had no stat for a second: mmap raises no event.
    cold,           // The kernel may have forgotten the path, so a stat could wait for the disk.
  };

  enum class Step : std::uint8_t {
    use,
    stat,
    load,    // Open the path, but read the bytes only if the size or the timestamps have changed.
    reread,  // Open it and read the bytes, whatever the timestamps say.
    reread_if_small,  // `reread` for a small file, and `load` for a large one.
  };

  struct Question {
    const std::string& root;
    std::string_view path;  // Below the root.
    const char* full_path;
    std::uint64_t turn;  // In which the request was first answered.
  };

  Freshness(EventLoop& loop, FileSystem& file_system, WatchTree& watches)
      : loop_(loop), file_system_(file_system), watches_(watches) {}

  /// Gives `use` or a kind of load: it does any stat itself. `snapshot` is null for a missing path.
  /// Unless `may_use`, the path has to be loaded for some other reason.
  Step next_step(const Snapshot* snapshot, Check& last, const Question& question, bool may_use);
  /// For a file that must be opened anyway. If that succeeds, it is confirmed.
  UniqueFd reopen_if_current(const Snapshot& snapshot, Check& last, const Question& question);

  /// For a load that is about to begin, after next_step(). `last` is null if the path is not
  /// cached.
  Check begin_load(const Check* last);
  /// Drops the watch of a finished load, unless it is on what the load found.
  void end_load(Check& check, const Snapshot& snapshot);

 private:
  State state_of(const Snapshot* snapshot, Check& last, const Question& question);
  void tend_watch(Check& last, const Question& question);
  bool stat_agrees(const Snapshot* snapshot, const Check& last, const Question& question);
  bool folders_are_real(const Question& question);
  void confirm(Check& last) const;

  EventLoop& loop_;
  FileSystem& file_system_;
  WatchTree& watches_;
};

}  // namespace baton::files
