#pragma once

#include <array>
#include <string>
#include <unordered_set>

#include "core/event_loop.hpp"
#include "core/log.hpp"
#include "core/shared_jobs.hpp"
#include "server/files/cache.hpp"
#include "server/files/load.hpp"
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

  Store(EventLoop& loop, http::MediaTypes types, Secrets secrets, Limits limits);

  http::Found find(const http::Lookup& lookup, Wait& wait);

  /// What is made from files shares their cache. Its key must not start with a slash, and must
  /// name the version that it was made from, because nothing checks it.
  const http::Found* find_derived(std::string_view key);
  void keep_derived(std::string_view key, const http::Found& found);

  LoadRequest request_for(const http::Lookup& lookup) const;
  /// Logs why a load failed, if the operator can do something about it.
  void report(const LoadRequest& request, const Loaded& loaded);

  /// Frees the cache for good. Lookups still work.
  void stop_caching() { cache_.set_capacity(0); }
  std::size_t capacity() const { return cache_.capacity(); }
  std::size_t size() const { return cache_.size(); }
  std::uint64_t hits() const { return hits_; }
  std::uint64_t misses() const { return misses_; }

 private:
  struct Entry {
    Loaded loaded;  // A large file has no content here while its descriptor is closed.
    std::uint64_t checked_turn = 0;
  };

  struct CheckedFolder {
    std::string path;
    std::uint64_t turn = 0;
  };

  void make_key(const http::Lookup& lookup);
  bool is_current(Entry& entry, const http::Lookup& lookup);
  bool is_still_missing(std::uint64_t asked_turn);
  bool folders_are_real(const http::Lookup& lookup);
  http::Found reload(const LoadRequest& request, Wait& wait);
  void remember(const std::string& key, const Loaded& loaded, std::uint64_t turn);
  void close_files_unused_since(std::uint64_t turn);

  EventLoop& loop_;
  http::MediaTypes types_;
  Secrets secrets_;
  Limits limits_;
  SharedJobs jobs_;
  Cache<Entry> cache_;
  Cache<std::uint64_t>
      missing_;  // With the turn of the last check. Clean URLs ask for these a lot.
  std::string key_;
  std::array<CheckedFolder, 256> checked_folders_;  // By hash; a collision only costs a check.
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;

  std::unordered_set<std::string> open_files_;  // Keys of entries that may hold a descriptor.
  Timer sweep_;
  std::uint64_t last_sweep_turn_ = 0;

  log::Throttle link_reports_;
  log::Throttle error_reports_;
};

}  // namespace baton::files
