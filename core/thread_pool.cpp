#include "core/thread_pool.hpp"

#include <sys/eventfd.h>
#include <sys/resource.h>

namespace baton {

ThreadPool::ThreadPool(EventLoop& loop, Size size)
    : loop_(loop),
      size_(size),
      completions_(checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

bool ThreadPool::try_submit(EventLoop::Callback work, EventLoop::Callback done) {
  if (full()) return false;
  if (!watch_) watch_.emplace(loop_, completions_.get(), [this] { complete(); });
  if (threads_.size() <= outstanding_ && threads_.size() < size_.threads) add_thread();
  ++outstanding_;
  std::unique_lock lock(mutex_);
  queued_.push_back({std::move(work), std::move(done)});
  if (threads_.empty()) run_next(lock);  // Blocking the loop is better than never answering.
  lock.unlock();
  wake_.notify_one();
  return true;
}

void ThreadPool::add_thread() {
  try {
    threads_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {
    // A limit on tasks. The threads that we have must do.
  }
}

void ThreadPool::work() {
  // On Linux this applies to the calling thread alone.
  if (size_.is_background) ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, 0) + 5);
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return closing_ || !queued_.empty(); });
    if (closing_) return;
    run_next(lock);
  }
}

void ThreadPool::run_next(std::unique_lock<std::mutex>& lock) {
  Job job = std::move(queued_.front());
  queued_.pop_front();
  lock.unlock();
  job.work();
  lock.lock();
  finished_.push_back(std::move(job));
  if (finished_.size() == 1) ::eventfd_write(completions_.get(), 1);
}

void ThreadPool::complete() {
  eventfd_t ignored = 0;
  ::eventfd_read(completions_.get(), &ignored);
  std::vector<Job> finished;
  {
    const std::lock_guard lock(mutex_);
    finished.swap(finished_);
  }
  for (const Job& job : finished) {
    --outstanding_;
    job.done();
  }
  if (outstanding_ == 0) watch_.reset();
}

}  // namespace baton
