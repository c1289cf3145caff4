#pragma once

#include <array>
#include <string>
#include <unordered_set>

#include "core/cache.hpp"
#include "core/event_loop.hpp"
#include "core/log.hpp"
#include "server/files/disks.hpp"
#include "server/files/live_bytes.hpp"
#include "server/files/load.hpp"
#include "server/files/remote_files.hpp"
#include "server/http/backend.hpp"
#include "server/http/media_types.hpp"

namespace baton::files {

/// A worker's view of the document roots: a cache that is never stale.
///
/// A cached file is compared with the disk once in each loop turn that asks for it. That is enough
/// only because a turn reads all its requests before it answers any, so callers must do so.
class Store : Pinned {
 public:
  struct Limits {
    std::size_t bytes;
    std::size_t open_files;
  };

  Store(EventLoop& loop, Disks& disks, http::MediaTypes types, Secrets secrets, Limits limits);

  http::Found find(const http::Lookup& lookup, Wait& wait);

  /// Makes find() keep giving `file` to a request that has parked, so it does not chase versions.
  void pin(const http::Lookup& lookup, const std::shared_ptr<const http::File>& file, Wait& wait);

  /// What is made from files shares their cache. Its key must not start with a slash, and must
  /// name the version that it was made from, because nothing checks it.
  const http::Found* find_derived(std::string_view key);
  void keep_derived(std::string_view key, const http::Found& found);

  LoadRequest request_for(const http::Lookup& lookup);
  /// Logs why a load failed, if the operator can do something about it.
  void report(const LoadRequest& request, const Loaded& loaded);

  /// Whether replies to slow clients keep too much alive that the cache has let go. Until that
  /// passes, nothing large should be put in memory.
  bool is_short_of_memory() const;
  /// Whether a load has run out of descriptors since the last call.
  bool take_shortage() { return std::exchange(is_short_of_descriptors_, false); }

  /// Frees the cache for good. Lookups still work.
  void stop_caching() { cache_.set_capacity(0); }
  std::size_t capacity() const { return cache_.capacity(); }
  std::size_t size() const { return cache_.size(); }
  std::uint64_t hits() const { return hits_; }
  std::uint64_t misses() const { return misses_; }

 private:
  /// When something was last compared with the disk.
  struct Check {
    std::uint64_t turn = 0;
    TimePoint time;
  };

  struct Entry {
    Loaded loaded;
    Check checked;
  };

  struct CheckedFolder {
    std::string path;
    std::uint64_t turn = 0;
  };

  void make_key(const http::Lookup& lookup);
  bool is_current(Entry& entry, const http::Lookup& lookup);
  std::optional<http::Found> reopen_file(Entry& entry);
  bool is_still_missing(std::uint64_t asked_turn);
  bool folders_are_real(const http::Lookup& lookup);
  http::Found reload(const LoadRequest& request, Wait& wait);
  Check check_now() const { return {loop_.turn_number(), loop_.now()}; }
  bool is_recent(const Check& check) const;
  void remember(const std::string& key, const LoadRequest& request, const Loaded& loaded,
                Check checked);
  void count_memory(const Content& content);
  /// Returns whether the cache may keep it.
  bool track_descriptor(const std::string& key, const Loaded& loaded);
  void close_files_unused_since(std::uint64_t turn);

  EventLoop& loop_;
  http::MediaTypes types_;
  Secrets secrets_;
  Limits limits_;
  Disks& disks_;
  FileSystems file_systems_;
  std::unordered_map<std::string, std::uint64_t> root_devices_;
  LiveBytes live_bytes_;
  Cache<Entry> cache_;
  Cache<Check> missing_;  // Clean URLs and apps ask for missing paths all the time.
  std::string key_;
  std::array<CheckedFolder, 256> checked_folders_;  // By hash; a collision only costs a check.
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;

  std::unordered_set<std::string> open_files_;  // Keys of entries that may hold a descriptor.
  RemoteFiles remote_files_;
  bool is_short_of_descriptors_ = false;
  Timer sweep_;
  std::uint64_t last_sweep_turn_ = 0;

  log::Throttle link_reports_;
  log::Throttle error_reports_;
};

}  // namespace baton::files
