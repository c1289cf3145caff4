#pragma once

#include <functional>
#include <optional>

#include "core/shared_jobs.hpp"
#include "core/shared_memory.hpp"
#include "server/ipc/messages.hpp"
#include "server/worker/compiled_config.hpp"

namespace baton::worker {

/// A worker's half of a reload. It builds what the master offers, off the loop, and keeps it until
/// the master says whether all workers switch or none.
class Reloader final : Pinned, Waker {
 public:
  struct Prepared {
    std::shared_ptr<CompiledConfig> compiled;
    SharedMemory site_stats;
    std::vector<UniqueFd> listeners;
  };

  /// `answer` sends a message to the master.
  Reloader(EventLoop& loop, std::function<void(const ipc::Message&)> answer)
      : answer_(std::move(answer)), jobs_(loop, {.threads = 1}) {}

  /// Takes the place of any earlier offer.
  void prepare(ipc::MessageReader::Received offer);
  /// Only after it has answered that it is prepared.
  Prepared take();
  void discard();

 private:
  void wake() override;

  std::function<void(const ipc::Message&)> answer_;
  SharedJobs jobs_;
  Wait wait_;
  std::uint64_t change_ = 0;  // That of the last offer.
  std::optional<Prepared> prepared_;
};

}  // namespace baton::worker
