#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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
  /// `waker` must outlive this.
  Wait(Waker& waker, std::uint64_t turn) : waker_(&waker), turn_(turn) {}

  /// The loop turn in which the caller first asked. Nothing learned before it is fresh enough.
  std::uint64_t turn() const { return turn_; }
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

  /// Adds a result that took no waiting, unless it is there. Only for a caller that has waited.
  void keep(const std::string& key, std::shared_ptr<const void> value) {
    if (!result<void>(key)) state_->results.emplace_back(key, std::move(value));
  }

 private:
  friend class SharedJobs;

  struct State {
    ~State();

    Waker* waker = nullptr;
    std::uint64_t turn = 0;
    SharedJobs* jobs = nullptr;  // Set while waiting, as are the next two.
    std::string key;
    std::list<State*>::iterator place;
    std::vector<std::pair<std::string, std::shared_ptr<const void>>> results;
  };

  Waker* waker_ = nullptr;
  std::uint64_t turn_ = 0;
  std::unique_ptr<State> state_;
};

}  // namespace baton
