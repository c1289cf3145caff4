#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "core/clock.hpp"
#include "core/fd.hpp"
#include "core/memory_budget.hpp"
#include "core/pinned.hpp"

namespace baton {

/// Writes whole lines from a few threads that all writers share, so that a full disk or an unread
/// pipe stalls nobody. Several processes can share one O_APPEND file or one pipe without tearing
/// lines.
class LogWriter : Pinned {
 public:
  /// Lines wait in memory, up to `max_waiting_bytes`, while the file takes none. They must
  /// also fit in `memory`, which several writers may share.
  LogWriter(SharedFd file, std::size_t max_waiting_bytes,
            const MemoryBudget& memory = MemoryBudget(SIZE_MAX));
  ~LogWriter() { close(); }

  /// Writes what waits, for as long as the file keeps taking it, and counts the rest as lost.
  void close();

  /// Does not wait: the threads write what is left, unless the process exits first.
  void close_in_background();

  /// Queues lines that each end in a newline. Those that do not fit are counted as lost.
  /// Waits up to `patience` for the file to take them, unless it is behind already.
  void write(std::string_view lines, Duration patience = 0ms);
  /// Lines that the old file has not taken yet go to the new one.
  void switch_to(SharedFd file);

  bool has_waiting_lines() const;
  /// The longest line that stays whole when others write to the same file.
  std::size_t max_line_size() const;
  /// How many lines were lost since the last call.
  std::uint64_t take_lost_count();
  /// The errno with which writes have begun to fail since the last call, or 0.
  int take_error();

 private:
  struct Shared;
  struct Threads;

  MemoryBudget memory_;
  // The thread shares this, because a write that never returns makes it outlive the writer.
  std::shared_ptr<Shared> shared_;
};

}  // namespace baton
