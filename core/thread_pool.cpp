#include "core/thread_pool.hpp"

#include <malloc.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "core/invariant.hpp"

namespace baton {
namespace {

// Starting a thread is cheap, and an idle one counts against the limit that a reload's fork needs.
constexpr Duration max_idle_time = 100ms;
constexpr std::size_t stack_size = 512 * 1024;

}  // namespace

/// What the threads use. They allocate nothing here, so only their work can run out of memory.
struct ThreadPool::Shared {
  struct Task {
    EventLoop::Callback work;
    EventLoop::Callback done;
  };

  void run_thread();
  bool wait_for_task(std::unique_lock<std::mutex>& lock);
  void run_next(std::unique_lock<std::mutex>& lock);

  const UniqueFd completions{checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")};
  bool is_background = false;

  std::mutex mutex;  // Guards what follows.
  std::list<Task> queued;
  std::list<Task> finished;
  /// The last to become idle is woken first, so that a trickle of work keeps only one thread.
  std::vector<std::condition_variable*> idle;
  std::vector<std::condition_variable*> spare_wakes;
  /// One for each thread. They outlive the threads, so that notifying one needs no lock, which
  /// saves a futex call.
  std::list<std::condition_variable> wakes;
  std::size_t threads = 0;
  std::condition_variable thread_exited;
};

void ThreadPool::Shared::run_thread() {
  // On Linux this applies to the calling thread alone.
  if (is_background) ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, 0) + 5);
  std::unique_lock lock(mutex);
  while (wait_for_task(lock)) run_next(lock);
  --threads;
  thread_exited.notify_one();
}

bool ThreadPool::Shared::wait_for_task(std::unique_lock<std::mutex>& lock) {
  if (!queued.empty()) return true;
  std::condition_variable* wake = spare_wakes.back();
  spare_wakes.pop_back();
  idle.push_back(wake);
  wake->wait_for(lock, max_idle_time);
  std::erase(idle, wake);
  spare_wakes.push_back(wake);
  return !queued.empty();
}

void ThreadPool::Shared::run_next(std::unique_lock<std::mutex>& lock) {
  std::list<Task> running;
  running.splice(running.end(), queued, queued.begin());
  lock.unlock();
  running.front().work();
  lock.lock();
  finished.splice(finished.end(), running);
  if (finished.size() == 1) ::eventfd_write(completions.get(), 1);
}

ThreadPool::ThreadPool(EventLoop& loop, Size size)
    : loop_(loop), max_threads_(size.threads), shared_(std::make_shared<Shared>()) {
  shared_->is_background = size.is_background;
  shared_->idle.reserve(size.threads);
  shared_->spare_wakes.reserve(size.threads);
}

ThreadPool::~ThreadPool() {
  std::unique_lock lock(shared_->mutex);
  shared_->queued.clear();
  for (std::condition_variable* thread : shared_->idle) thread->notify_one();
  shared_->thread_exited.wait(lock, [this] { return shared_->threads == 0; });
  shared_->finished.clear();
}

void ThreadPool::submit(EventLoop::Callback work, EventLoop::Callback done) {
  invariant(!full(), "work is only given to a pool that has a thread for it");
  if (!watch_) watch_.emplace(loop_, shared_->completions.get(), [this] { complete(); });
  ++outstanding_;
  std::unique_lock lock(shared_->mutex);
  shared_->queued.push_back({std::move(work), std::move(done)});
  if (!shared_->idle.empty()) {
    std::condition_variable* wake = shared_->idle.back();
    shared_->idle.pop_back();
    lock.unlock();
    return wake->notify_one();
  }
  if (shared_->threads >= outstanding_) return;  // One is starting, or has just been woken.
  try {
    if (shared_->wakes.size() == shared_->threads) {
      shared_->spare_wakes.push_back(&shared_->wakes.emplace_back());
    }
    std::thread([shared = shared_] { shared->run_thread(); }).detach();
    ++shared_->threads;
  } catch (const std::exception&) {
    // A limit on tasks or memory. The threads that we have must do, and if there are none,
    // blocking the loop is better than never answering.
    if (shared_->threads == 0) shared_->run_next(lock);
  }
}

void ThreadPool::complete() {
  eventfd_t ignored = 0;
  ::eventfd_read(shared_->completions.get(), &ignored);
  std::list<Shared::Task> finished;
  {
    const std::lock_guard lock(shared_->mutex);
    finished.swap(shared_->finished);
  }
  for (const Shared::Task& task : finished) {
    --outstanding_;
    task.done();
  }
  if (outstanding_ == 0) watch_.reset();
}

void limit_thread_memory() {
  ::mallopt(M_ARENA_MAX, 2);
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, stack_size);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
}

}  // namespace baton
