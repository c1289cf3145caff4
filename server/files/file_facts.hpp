#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/clock.hpp"
#include "server/files/file_system.hpp"
#include "server/http/content.hpp"

namespace baton::files {

/// What is known about one version of a file whose bytes stay on disk. It outlives any one
/// descriptor for it.
struct FileFacts {
  struct WarmChunk {
    std::uint64_t index = 0;
    TimePoint until;
  };

  std::uint64_t size = 0;
  FileVersion::Time modified;
  FileVersion::Time changed;
  std::uint64_t links = 0;
  std::string head;  // Its first and last few bytes.
  std::string tail;
  std::string tag;  // Empty unless it is a hash of all the content.
  /// Any call on the file may wait for a network or another process, even if it is cached.
  bool is_remote = false;
  bool is_in_memory = false;  // As on tmpfs.
  std::uint64_t disk = 0;     // Its group of jobs.

  // For the loop's thread only.
  std::vector<WarmChunk> warm_chunks;  // Those believed to be in the page cache.
  bool can_probe = true;               // Whether its file system has RWF_NOWAIT.
};

/// How an open file differs from its facts, as far as stat and its two ends can tell.
enum class Difference : std::uint8_t {
  none,
  links,     // It has gained or lost a name, as when a new version is renamed over it.
  ctime,     // A chmod or a rename, or a write after which the mtime was put back.
  mtime,     // A touch, or a write between its ends.
  appended,  // It has grown, and what were its ends are as they were.
  content,
};

/// What a watch has reported about an open file since its facts were taken.
enum class Events : std::uint8_t {
  unwatched,   // It cannot be watched.
  unknown,     // The watch is not there yet, was lost, or came after a change.
  quiet,       // It was watched all along, and there was no event.
  attributes,  // Only its times, mode or links were set.
  writes,
};

/// Whether the file has `expected` at `offset`.
bool holds(FileSystem& file_system, int fd, std::uint64_t offset, const std::string& expected,
           Opened::Reading reading = {});
/// Whether the file still has the first and last bytes that `facts` recorded.
bool has_same_ends(FileSystem& file_system, int fd, const FileFacts& facts,
                   Opened::Reading reading = {});
/// It reads the whole file.
bool has_same_tag(FileSystem& file_system, const Content& content);
Difference difference_of(FileSystem& file_system, const Content& content);

/// Whether an open file still holds the bytes that it was opened with. Appending leaves them so.
/// `events` must have been looked at after `difference` was found.
bool is_intact(FileSystem& file_system, const Content& content, Difference difference,
               Events events);
inline bool is_intact(FileSystem& file_system, const Content& content) {
  return is_intact(file_system, content, difference_of(file_system, content), Events::unwatched);
}

}  // namespace baton::files
