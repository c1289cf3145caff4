#pragma once

#include <string>

#include "core/log.hpp"
#include "server/files/disks.hpp"
#include "server/files/file_cache.hpp"
#include "server/files/loader.hpp"
#include "server/files/open_files.hpp"
#include "server/files/pause.hpp"
#include "server/http/services.hpp"

namespace baton::files {

/// A worker's view of the document roots, which is never stale. It answers from the cache if
/// Freshness agrees, else loads the path on the loop if that needs no waiting, else on a thread.
class Store : Pinned {
 public:
  /// Jobs use `file_system`, so it must outlive `disks`.
  Store(EventLoop& loop, FileSystem& file_system, WatchTree& watches, Disks& disks,
        FileCache& cache, Policy policy, std::size_t max_open_files);

  /// As http::Services::find. It counts as the turn's check, so the turn's requests must all have
  /// been read.
  http::Found find(const http::Lookup& lookup, Wait& wait);
  /// What the root itself is. This neither uses the cache nor counts as a check, so it may be
  /// called at any point in a turn.
  http::Found::Kind probe(const config::Root& root, Wait& wait);

  /// From now on no answer goes by the old policy, even for a request that is parked. Files that
  /// it does not affect stay cached, and if only the content of secrets has changed, jobs go on.
  void set_policy(Policy policy);

  /// Whether a load has run out of descriptors since the last call.
  bool take_shortage() { return std::exchange(is_short_of_descriptors_, false); }
  std::uint64_t hits() const { return hits_; }
  std::uint64_t misses() const { return misses_; }

  // For others who read the roots.
  FileSystem& file_system() const { return file_system_; }
  const std::shared_ptr<const Policy>& policy() const { return policy_; }
  /// Moves with each new policy, unless only the content of secrets is new. The key of a job that
  /// depends on the policy must include this.
  std::uint64_t generation() const { return generation_; }
  /// The group of jobs for that path.
  std::uint64_t disk_of(const config::Root& root, std::string_view path) const;
  /// Logs why a path could not be read, if the operator can do something about it.
  void report(std::string_view full_path, const Error& error);

 private:
  using Step = Freshness::Step;

  struct JobResult {
    Loaded loaded;
    std::uint64_t policy_number = 0;
    mutable bool may_be_torn = false;  // Known only once the job has ended.
  };

  bool obeys_policy(const Snapshot& snapshot, std::string_view path,
                    std::uint64_t policy_number) const;
  bool is_usable(const JobResult& result, std::string_view path) const;
  bool meets_writer(const Check& check) const;
  bool may_be_torn(const Loaded& loaded, const Check& check);
  http::Found pause(Wait& wait);
  bool is_crowded() const { return cache_.size() > cache_.capacity() / 2; }
  void make_key(const http::Lookup& lookup);
  Key<JobResult> job_key() const;
  FilePointer ready_to_send(CachedFile& cached, const Freshness::Question& question);
  LoadRequest request_for(const http::Lookup& lookup, const CachedFile* cached, Step step);
  http::Found load_or_park(LoadRequest request, Check check, Wait& wait);
  SharedJobs& jobs_for(const LoadRequest& request) const;
  void park(LoadRequest request, Check check, Wait& wait);
  void learn_disks(std::string_view full_path, std::size_t root_size, const Loaded& loaded);
  void remember(const std::string& key, const Loaded& loaded, Check checked,
                std::uint64_t policy_number);

  EventLoop& loop_;
  FileSystem& file_system_;
  WatchTree& watches_;
  Disks& disks_;
  FileCache& cache_;
  Cache<Check> missing_;  // Clean URLs and apps ask for missing paths all the time.
  Freshness freshness_;
  OpenFiles open_files_;
  Pause pause_;
  std::shared_ptr<const Policy> policy_;
  std::uint64_t policy_number_ = 0;
  std::uint64_t generation_ = 0;  // The number of the policy that began it.
  mutable Cache<std::uint64_t>
      disks_by_path_;  // With a root for each host, there is no end of them.
  std::string key_;    // Of the lookup in hand.

  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;
  bool is_short_of_descriptors_ = false;
  log::Throttle link_reports_;
  log::Throttle error_reports_;
};

}  // namespace baton::files
