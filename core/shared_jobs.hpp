#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <unordered_map>

#include "core/log.hpp"
#include "core/thread_pool.hpp"
#include "core/wait.hpp"

namespace baton {

/// Runs each named job once on its Executor, however many callers ask for it meanwhile.
///
/// A job belongs to a group, such as a disk, and one group never has all the threads. Within a
/// group, clients are served round-robin, and a client's cheapest job goes first. A job that has
/// not started is dropped when its last caller leaves. This must outlive every Wait it was given.
class SharedJobs : Pinned {
 public:
  SharedJobs(EventLoop& loop, std::unique_ptr<Executor> executor, std::size_t max_per_group)
      : loop_(loop), max_per_group_(max_per_group), executor_(std::move(executor)) {}
  SharedJobs(EventLoop& loop, ThreadPool::Size size, std::size_t max_per_group = SIZE_MAX)
      : SharedJobs(loop, std::make_unique<ThreadPool>(loop, size), max_per_group) {}

  /// Makes `wait` wait for the job `key`, and queues that job if it is not under way.
  ///
  /// `work` returns a shared_ptr, and must own all that it uses. If it throws, the result is a
  /// default-constructed value, which must therefore mean failure. `done` runs on the loop before
  /// anyone is woken. A caller from a later turn than the job started in is woken without the
  /// result, which may predate its question, and must ask again.
  template <class Result, class Work>
  void run(const Key<Result>& key, Wait& wait, Work work,
           std::type_identity_t<std::function<void(const Result&)>> done = {},
           std::uint64_t group = 0, std::uint64_t cost = 0) {
    using Pointer = std::shared_ptr<const Result>;
    const auto [entry, is_new] = jobs_.try_emplace(key.name);
    if (is_new) {
      entry->second.work = [work = std::move(work)] { return std::any(Pointer(work())); };
      entry->second.done = [done = std::move(done)](std::any& result) {
        if (!result.has_value()) result = Pointer(std::make_shared<Result>());
        if (done) done(*std::any_cast<const Pointer&>(result));
      };
      entry->second.group = group;
    }
    join(entry->first, entry->second, wait, cost);
  }

 private:
  struct Job {
    std::function<std::any()> work;
    std::function<void(std::any&)> done;
    std::uint64_t group = 0;
    WaitList callers;
    std::optional<std::uint64_t> start_turn;

    // From its start until its completion, only its thread uses these and `work`.
    std::any result;
    std::exception_ptr failure;
  };

  struct Group {
    std::size_t running = 0;
    /// The callers of jobs that have not started, by client and then by cost.
    std::map<std::uint64_t, std::multimap<std::uint64_t, Wait::State*>> queues;
    std::uint64_t last_client = 0;
  };

  void join(const std::string& key, Job& job, Wait& wait, std::uint64_t cost);
  void leave(const std::string& key, const Wait::State& state);
  static void dequeue(Group& group, const Wait::State& state);
  void start_jobs();
  bool start_next(Group& group);
  void finish(const std::string& key);
  void report(const std::exception_ptr& failure);

  EventLoop& loop_;
  std::size_t max_per_group_;
  std::unordered_map<std::string, Job> jobs_;
  std::unordered_map<const WaitList*, const std::string*> keys_;  // Of the jobs that are queued.
  std::map<std::uint64_t, Group> groups_;
  log::Throttle failure_reports_;
  std::unique_ptr<Executor> executor_;  // Last, because its threads use the jobs.
};

}  // namespace baton
