#pragma once

#include <optional>

#include "core/log.hpp"
#include "core/output_queue.hpp"
#include "server/files/disks.hpp"

namespace baton::files {

/// Keeps the loop from waiting for the disk while it sends large files.
///
/// A chunk is warm if RWF_NOWAIT finds it in the page cache or, where that flag is missing, as on
/// overlayfs, if the pool has read it lately. The pool reads a cold chunk to warm it. A remote file
/// is never warm: the pool's bytes are sent instead.
class BodyReader : Pinned {
 public:
  BodyReader(EventLoop& loop, Disks& disks) : loop_(loop), disks_(disks) {}

  /// How many of the slice's first `max_size` bytes the loop can read without waiting.
  std::uint64_t warm_size(const Piece& slice, std::uint64_t max_size);

  /// Fills `buffer` from the start of a warm slice. Fails if the file has changed by the slice's
  /// end.
  static bool read(const Piece& slice, std::span<char> buffer);

  enum class Fetch { parked, done, failed };
  /// For the cold slice that is next in `output`. If this parks, call it again once woken.
  Fetch fetch(OutputQueue& output, Wait& wait);

 private:
  bool is_warm(const Content& content, std::uint64_t chunk);
  void mark_warm(FileFacts& facts, std::uint64_t chunk) const;

  EventLoop& loop_;
  Disks& disks_;
  log::Throttle error_reports_;
};

}  // namespace baton::files
