#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/address.hpp"
#include "core/pinned.hpp"
#include "core/timer_queue.hpp"

namespace baton {

class Waker {
 public:
  /// Should only note that there is work: it is called in the middle of a job's completion.
  virtual void wake() = 0;

 protected:
  ~Waker() = default;
};

/// Names something to wait for, and the type of its result.
template <class Result>
struct Key {
  std::string name;
};

class WaitList;

/// One caller's place in a WaitList, and the results that it has waited for. Keeping them here lets
/// the caller finish even if no cache has room for them. It allocates nothing until the first wait.
/// Destroying it gives up the place.
class Wait {
 public:
  Wait() = default;
  /// `waker` must outlive this. Threads are shared evenly between values of `client`.
  Wait(Waker& waker, std::uint64_t turn, const IpAddress& client = {})
      : waker_(&waker), turn_(turn), client_(client) {}

  /// The loop turn in which the caller first asked. Nothing learned before it is fresh enough.
  std::uint64_t turn() const { return turn_; }
  const IpAddress& client() const { return client_; }
  Waker& waker() const { return *waker_; }
  bool has_waited() const { return state_ != nullptr; }
  bool waiting() const { return state_ && state_->list != nullptr; }

  /// Null if there is none.
  template <class Result>
  std::shared_ptr<const Result> result(const Key<Result>& key) const {
    if (!state_) return nullptr;
    for (const auto& [name, value] : state_->results) {
      const auto* typed = std::any_cast<std::shared_ptr<const Result>>(&value);
      if (typed != nullptr && name == key.name) return *typed;
    }
    return nullptr;
  }

  /// Replaces the result for `key`, or with null forgets it.
  template <class Result>
  void keep(const Key<Result>& key, std::type_identity_t<std::shared_ptr<const Result>> value) {
    std::erase_if(state().results, [&](auto& result) { return result.first == key.name; });
    if (value) state_->results.emplace_back(key.name, std::move(value));
  }

  /// Says that the caller can do without what it has just begun to wait for. It is woken at the
  /// latest `limit` after the first such call. From then on, this gives up the place at once and
  /// returns false.
  bool wait_at_most(Duration limit, TimerQueue& timers);

  /// The part that stays put when a Wait is moved. It is for those who keep a WaitList.
  struct State : Pinned {
    ~State() { leave(); }
    void leave();

    Waker* waker = nullptr;
    std::uint64_t turn = 0;
    IpAddress client;
    WaitList* list = nullptr;  // Set while waiting, as is the next.
    std::list<State*>::iterator place;
    std::multimap<std::uint64_t, State*>::iterator place_in_queue;  // See SharedJobs.
    std::optional<Timer> deadline;
    std::vector<std::pair<std::string, std::any>> results;
  };

  State& state();

 private:
  Waker* waker_ = nullptr;
  std::uint64_t turn_ = 0;
  IpAddress client_;
  std::unique_ptr<State> state_;
};

/// The callers that wait for one event. Its owner ends their wait from whatever callback learns of
/// that: a thread's completion, a Timer or a Watch on a socket. It must outlive them.
class WaitList : Pinned {
 public:
  /// The caller gives up any other place. Returns false if it was here already.
  bool add(Wait& wait);
  void wake_all();
  const std::list<Wait::State*>& waiters() const { return waiters_; }

  /// Is told of a caller that gives up before it is woken, and may then destroy this list.
  std::function<void(Wait::State&)> on_leave;

 private:
  friend struct Wait::State;

  std::list<Wait::State*> waiters_;
};

}  // namespace baton
