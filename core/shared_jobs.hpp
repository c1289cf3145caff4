#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "core/thread_pool.hpp"
#include "core/wait.hpp"

namespace baton {

/// Runs each named job once on its thread pool, however many callers ask for it meanwhile.
/// While the pool is full, or their group has its share of it, jobs wait their turn for as long as
/// someone wants them. It must outlive every Wait that it was given.
class SharedJobs : Pinned {
 public:
  using Result = std::shared_ptr<const void>;
  using Work = std::function<Result()>;
  using Done = std::function<void(const Result&)>;

  SharedJobs(EventLoop& loop, ThreadPool::Size size, std::size_t max_per_group = SIZE_MAX)
      : loop_(loop), pool_(loop, size), max_per_group_(max_per_group) {}

  /// Whether the job `key` would have to wait for room in the pool.
  bool would_queue(const std::string& key) const { return pool_.full() && !jobs_.contains(key); }

  /// Makes `wait` wait for the job `key`, and starts that job if it is not under way.
  /// `done` runs on the loop before anyone is woken. A caller that joined in a later turn than the
  /// job began is woken without the result, which may predate its question, and must ask again.
  void run(const std::string& key, Wait& wait, Work work, Done done = {}, std::uint64_t group = 0);

 private:
  friend class Wait;

  struct Group {
    std::size_t running = 0;
    std::list<std::string> backlog;
  };

  struct Job {
    Work work;  // Empty once the pool has it.
    Done done;
    std::uint64_t turn = 0;
    std::list<Wait::State*> waiters;
    Group* group = nullptr;
    std::list<std::string>::iterator backlog_place;
  };

  void submit_backlogs();
  bool submit_first(Group& group);
  void finish(const std::string& key, const Result& result);
  void leave(Wait::State& state);

  EventLoop& loop_;
  ThreadPool pool_;
  std::size_t max_per_group_;
  std::unordered_map<std::string, Job> jobs_;
  std::map<std::uint64_t, Group> groups_;
};

}  // namespace baton
