#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/address.hpp"
#include "core/timer_queue.hpp"

namespace baton {

class Waker {
 public:
  /// Should only note that there is work: it is called in the middle of a job's completion.
  virtual void wake() = 0;

 protected:
  ~Waker() = default;
};

class SharedJobs;

/// One caller's place while SharedJobs works for it, and the results that it has waited for.
/// Keeping them here lets the caller finish even if no cache has room for them.
/// It allocates nothing until the first wait. Destroying it gives up the place.
class Wait {
 public:
  Wait() = default;
  /// `waker` must outlive this. Threads are shared evenly between values of `client`.
  Wait(Waker& waker, std::uint64_t turn, const IpAddress& client = {})
      : waker_(&waker), turn_(turn), client_(client) {}

  /// The loop turn in which the caller first asked. Nothing learned before it is fresh enough.
  std::uint64_t turn() const { return turn_; }
  const IpAddress& client() const { return client_; }
  bool has_waited() const { return state_ != nullptr; }
  bool waiting() const { return state_ && state_->jobs != nullptr; }

  /// `T` must be the type that the job of this key returns.
  template <class T>
  std::shared_ptr<const T> result(std::string_view key) const {
    if (!state_) return nullptr;
    for (const auto& [name, value] : state_->results) {
      if (name == key) return std::static_pointer_cast<const T>(value);
    }
    return nullptr;
  }

  /// Makes room for the result of a later job of this key.
  void forget_result(std::string_view key) {
    if (state_) std::erase_if(state_->results, [&](auto& result) { return result.first == key; });
  }

  /// Says that the caller can do without the job that it has just begun to wait for. It is woken
  /// at the latest `limit` after the first such call. From then on, this gives up the place at
  /// once and returns false.
  bool wait_at_most(Duration limit, TimerQueue& timers);

 private:
  friend class SharedJobs;

  struct State;
  using Queue = std::multimap<std::uint64_t, State*>;

  struct State {
    ~State() { leave(); }
    void leave();

    Waker* waker = nullptr;
    std::uint64_t turn = 0;
    std::uint64_t client = 0;
    SharedJobs* jobs = nullptr;  // Set while waiting, as are the next two.
    std::string key;
    std::list<State*>::iterator place_in_job;
    Queue::iterator place_in_queue;  // Until the job starts.
    std::optional<Timer> deadline;
    std::vector<std::pair<std::string, std::shared_ptr<const void>>> results;
  };

  Waker* waker_ = nullptr;
  std::uint64_t turn_ = 0;
  IpAddress client_;
  std::unique_ptr<State> state_;
};

}  // namespace baton
