#pragma once

#include <array>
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
  std::uint8_t repeats = 0;           // How often it was asked for again while it had no watch.
};

/// Whether any further change to the file is sure to move its timestamps.
bool is_settled(const FileVersion& version, const timespec& now);

/// Decides whether what was learned about a path still holds, without waiting for a disk.
/// "No" only means that the path must be loaded again.
///
/// A turn reads all its requests before it answers any, so one check in a turn comes after every
/// request of that turn or an earlier one. For all watched paths together, that check is one look
/// at the kernel's events. Any other path costs a stat for each segment.
class Freshness : Pinned {
 public:
  struct Question {
    const std::string& root;
    std::string_view path;  // Below the root.
    const char* full_path;
    std::uint64_t turn;  // In which the request was first answered.
    /// A watch costs several checks, so it is only for a path that is asked for again this often.
    std::uint8_t repeats_to_watch;
  };

  Freshness(EventLoop& loop, FileSystem& file_system, WatchTree& watches)
      : loop_(loop), file_system_(file_system), watches_(watches) {}

  /// For a load that is about to begin. `last` is null if the path is not cached.
  Check begin_load(Check* last, const Question& question);
  /// After begin_load(): whether the snapshot's bytes could be wrong though its timestamps hold.
  static bool doubts(const Snapshot& snapshot, const Check& last);
  /// Whether a writer has just begun on the file and has not closed it, or was at work since
  /// `check` began.
  bool meets_writer(const Check& check, Duration max_age) const {
    return check.watch.met_writer_since(loop_.now() - max_age);
  }
  /// Drops the watch of a finished load, unless it is on what the load found.
  void end_load(Check& check, const Snapshot& snapshot);

  // Each of these renews `last` if it succeeds.
  bool is_current(const Snapshot& snapshot, Check& last, const Question& question);
  bool is_still_missing(Check& last, const Question& question);
  /// For a file that must be opened anyway, which then costs less than is_current().
  UniqueFd reopen_if_current(const Snapshot& snapshot, Check& last, const Question& question);

 private:
  struct CheckedFolder {
    std::string path;
    std::uint64_t turn = 0;
  };

  enum class Verdict : std::uint8_t { holds, needs_stat, needs_load };

  Verdict ask_watch(Check& last, const Question& question);
  void update_watch(Check& last, const Question& question);
  bool renew(Check& last) const;
  bool is_recent(const Check& check) const;
  bool matches_through_links(const Snapshot& snapshot, const Question& question);
  bool folders_are_real(const Question& question);

  EventLoop& loop_;
  FileSystem& file_system_;
  WatchTree& watches_;
  std::array<CheckedFolder, 256> checked_folders_;  // By hash; a collision only costs a check.
};

}  // namespace baton::files
