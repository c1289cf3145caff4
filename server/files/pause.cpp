#include "server/files/pause.hpp"

#include <optional>
#include <vector>

namespace baton::files {
namespace {

// The result of a pause is the time at which it began. A request keeps that of its first.
constexpr const char* first_key = "first pause";
constexpr const char* later_key = "later pause";

/// Does its work at once, and completes it at the next event or after a step.
class UntilEvent final : public Executor {
 public:
  UntilEvent(EventLoop& loop, WatchTree& watches)
      : loop_(loop), watches_(watches), timer_(loop.timers(), [this] { complete(); }) {}

  void submit(EventLoop::Callback work, EventLoop::Callback done) override {
    work();
    completions_.push_back(std::move(done));
    if (timer_.running()) return;
    timer_.start(Pause::step);
    events_.emplace(loop_, watches_.descriptor(), [this] { complete(); });
  }
  bool full() const override { return false; }

 private:
  void complete() {
    timer_.cancel();
    events_.reset();
    watches_.look();
    for (const EventLoop::Callback& done : std::exchange(completions_, {})) done();
  }

  EventLoop& loop_;
  WatchTree& watches_;
  std::vector<EventLoop::Callback> completions_;
  Timer timer_;
  std::optional<Watch> events_;
};

}  // namespace

Pause::Pause(EventLoop& loop, WatchTree& watches)
    : loop_(loop), jobs_(loop, std::make_unique<UntilEvent>(loop, watches), SIZE_MAX) {}

bool Pause::is_allowed(const Wait& wait) const {
  const auto began = wait.result<TimePoint>(first_key);
  return !began || loop_.now() - *began < limit;
}

void Pause::park(Wait& wait) {
  wait.forget_result(later_key);
  jobs_.run(wait.result<TimePoint>(first_key) ? later_key : first_key, wait,
            [now = loop_.now()] { return std::make_shared<TimePoint>(now); });
}

}  // namespace baton::files
