#pragma once

#include <array>
#include <string>
#include <unordered_set>

#include "core/event_loop.hpp"
#include "core/log.hpp"
#include "core/shared_jobs.hpp"
#include "server/files/cache.hpp"
#include "server/files/load.hpp"
#include "server/http/media_types.hpp"
#include "server/http/responder.hpp"

namespace baton::files {

/// A worker's view of the document roots: a cache that is never stale.
///
/// A cached file is compared with the disk once in each loop turn that asks for it. That is enough
/// only because a turn reads all its requests before it answers any, so callers must do so.
class Store final : Pinned, public http::FileSource {
 public:
  struct Limits {
    std::size_t bytes;
    std::size_t open_files;
  };

  Store(EventLoop& loop, SharedJobs& jobs, http::MediaTypes types, Limits limits);

  http::Found find(const config::Root& root, std::string_view path, Wait& wait) override;

  /// Frees the cache for good. Lookups still work.
  void stop_caching() { cache_.set_capacity(0); }

 private:
  struct Entry {
    Loaded loaded;  // A large file has no content here while its descriptor is closed.
    std::uint64_t checked_turn = 0;
  };

  struct CheckedFolder {
    std::string path;
    std::uint64_t turn = 0;
  };

  void make_key(const config::Root& root, std::string_view path);
  bool is_current(Entry& entry, const config::Root& root, std::string_view path);
  bool folders_are_real(const config::Root& root, std::string_view path);
  http::Found reload(const LoadRequest& request, Wait& wait);
  void remember(const std::string& key, const Loaded& loaded, std::uint64_t turn);
  void report(const LoadRequest& request, const Loaded& loaded);
  void close_files_unused_since(std::uint64_t turn);

  EventLoop& loop_;
  SharedJobs& jobs_;
  http::MediaTypes types_;
  Limits limits_;
  Cache<Entry> cache_;
  std::string key_;
  std::array<CheckedFolder, 256> checked_folders_;  // By hash; a collision only costs a check.

  std::unordered_set<std::string> open_files_;  // Keys of entries that may hold a descriptor.
  Timer sweep_;
  std::uint64_t last_sweep_turn_ = 0;

  log::Throttle link_reports_;
  log::Throttle error_reports_;
};

}  // namespace baton::files
