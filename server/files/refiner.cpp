#include "server/files/refiner.hpp"

#include <sys/resource.h>

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "server/files/compress.hpp"
#include "server/files/file_cache.hpp"

namespace baton::files {
namespace {

// The ration is 8 MiB at once, and then 32 KiB a second, which is a twentieth of a core.
constexpr auto ration_time_per_byte = 30us;
constexpr auto ration_burst = 8 * 1024 * 1024 * ration_time_per_byte;
// Setting up an encoder costs about as much as this many bytes.
constexpr std::size_t bytes_for_setup = 4096;
// A worker's seccomp filter has no call to choose SCHED_IDLE.
constexpr int lowest_priority = 19;

/// It takes at most half of the memory that is left for optional work.
FilePointer refine(const Refiner::Task& task, const MemoryBudget& memory) try {
  const FilePointer quick = task.quick.lock();
  for (const Effort effort : {Effort::highest, Effort::low}) {
    const std::size_t needed = memory_to_compress(task.original_size, effort);
    if (!quick || !memory.has_room_for(2 * needed)) continue;
    const MemoryBudget::Charge charge = memory.charge(needed);
    const std::string bytes = decompress(quick->coding, quick->content->bytes, task.original_size);
    std::string best = compress(task.coding, bytes, effort);
    if (best.empty() || best.size() >= quick->size) return nullptr;
    return make_derived_file(std::move(best), memory, quick->media_type, 0, task.coding);
  }
  return nullptr;
} catch (const std::exception&) {
  return nullptr;  // The quick form stays in use.
}

}  // namespace

/// Tasks are only spliced under the lock, so a starved thread holds it for next to no time.
struct Refiner::Shared {
  explicit Shared(MemoryBudget budget) : memory(std::move(budget)) {}
  void run_thread();

  const MemoryBudget memory;
  std::atomic<bool> has_finished = false;
  std::mutex mutex;        // Guards what follows.
  std::list<Task> queued;  // The thread works on the first, and exits when there is none.
  std::list<Task> finished;
};

void Refiner::Shared::run_thread() {
  ::setpriority(PRIO_PROCESS, 0, lowest_priority);
  std::unique_lock lock(mutex);
  while (!queued.empty()) {
    Task& task = queued.front();
    lock.unlock();
    task.best = refine(task, memory);
    lock.lock();
    finished.splice(finished.end(), queued, queued.begin());
    has_finished = true;
  }
}

Refiner::Refiner(MemoryBudget memory) : shared_(std::make_shared<Shared>(std::move(memory))) {}

bool Refiner::add(Task task, TimePoint now) {
  if (ration_whole_at_ > now + ration_burst) return false;
  ration_whole_at_ =
      std::max(ration_whole_at_, now) +
      static_cast<Duration::rep>(task.original_size + bytes_for_setup) * ration_time_per_byte;
  const std::lock_guard lock(shared_->mutex);
  try {
    if (shared_->queued.empty()) std::thread([shared = shared_] { shared->run_thread(); }).detach();
  } catch (const std::system_error&) {
    return false;
  }
  shared_->queued.push_back(std::move(task));
  return true;
}

void Refiner::collect(const std::function<void(const Task&)>& use) {
  if (!shared_->has_finished) return;
  std::list<Task> finished;
  if (const std::unique_lock lock(shared_->mutex, std::try_to_lock); lock) {
    finished.swap(shared_->finished);
    shared_->has_finished = false;
  }
  for (const Task& task : finished) use(task);
}

}  // namespace baton::files
