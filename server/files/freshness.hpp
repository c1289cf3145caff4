#pragma once

#include <array>
#include <string>
#include <string_view>

#include "core/event_loop.hpp"
#include "server/files/snapshot.hpp"

namespace baton::files {

/// When something was last compared with the disk.
struct Check {
  std::uint64_t turn = 0;
  TimePoint time;
};

/// Whether any further change to the file is sure to move its timestamps.
bool is_settled(const FileVersion& version, const timespec& now);

/// Decides whether what was learned about a path still holds, without waiting for a disk.
/// "No" only means that the path must be loaded again.
///
/// A path is checked once in each turn that asks for it. A turn reads all its requests before it
/// answers any, so that check comes after every request of that turn or an earlier one.
class Freshness : Pinned {
 public:
  struct Question {
    const std::string& root;
    std::string_view path;  // Below the root.
    const char* full_path;
    std::uint64_t turn;  // In which the request was first answered.
  };

  Freshness(EventLoop& loop, FileSystem& file_system) : loop_(loop), file_system_(file_system) {}

  /// For a load that is about to begin.
  Check begin_check() const { return {loop_.turn_number(), loop_.now()}; }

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

  bool is_recent(const Check& check) const;
  bool matches_through_links(const Snapshot& snapshot, const Question& question);
  bool folders_are_real(const Question& question);

  EventLoop& loop_;
  FileSystem& file_system_;
  std::array<CheckedFolder, 256> checked_folders_;  // By hash; a collision only costs a check.
};

}  // namespace baton::files
