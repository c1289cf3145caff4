#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "core/thread_pool.hpp"
#include "server/files/snapshot.hpp"

namespace baton::files {

/// The descriptors of files whose bytes stay on disk, kept while the files are in demand. One that
/// stayed open would keep a deleted file's disk space, and block an unmount.
class OpenFiles : Pinned {
 public:
  /// `closer` closes the files of remote file systems, which may wait.
  OpenFiles(EventLoop& loop, Executor& closer, std::size_t limit);

  /// The snapshot's file with its descriptor, or null.
  FilePointer find(const std::string& key, const Snapshot& snapshot);
  /// Keeps it if there is room. Every remote file must come through here.
  void add(const std::string& key, const FilePointer& file);
  void erase(const std::string& key) { files_.erase(key); }
  /// Returns whether there were any.
  bool clear();

 private:
  struct Entry {
    FilePointer file;
    bool was_used = true;  // Since the last sweep.
  };

  void sweep();
  void close_remote_files();

  Executor& closer_;
  std::size_t limit_;
  std::unordered_map<std::string, Entry> files_;
  /// A reference to each, so that the last one is never dropped on the loop.
  std::unordered_set<std::shared_ptr<const Content>> remote_;
  Timer sweep_;
};

}  // namespace baton::files
