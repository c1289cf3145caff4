#include "server/deploy/workload.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "core/clock.hpp"
#include "core/fd.hpp"
#include "core/resources.hpp"

namespace baton::deploy {
namespace {

// Brotli's top level needs about half of this for the largest file, and a server may be running.
constexpr std::size_t memory_per_thread = 512 * 1024 * 1024;
constexpr int thread_niceness = 10;

}  // namespace

void Workload::run(std::string_view title) {
  if (jobs_.empty()) return;
  // A large job that began last would leave the other cores idle.
  std::ranges::sort(jobs_, std::greater(), &Job::size);
  std::uint64_t total = 0;
  for (const Job& job : jobs_) total += job.size;
  std::atomic<std::size_t> next = 0;
  std::atomic<std::uint64_t> done = 0;
  const auto work = [&] {
    ::setpriority(PRIO_PROCESS, 0, thread_niceness);
    try {
      for (std::size_t i = 0; (i = next++) < jobs_.size(); done += jobs_[i].size) jobs_[i].run();
    } catch (...) {
      next = jobs_.size();
      throw;
    }
  };
  std::vector<std::future<void>> threads(
      std::clamp<std::size_t>(usable_memory() / memory_per_thread, 1, usable_cpu_count()));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);

  const bool is_terminal = ::isatty(STDERR_FILENO) != 0;
  const auto show = [&](char end) {
    write_all(STDERR_FILENO,
              fmt::format("{} ({}): {}%{}", title, jobs_.size(), done * 100 / total, end));
  };
  for (std::future<void>& thread : threads) {
    while (thread.wait_for(is_terminal ? 100ms : 5s) == std::future_status::timeout) {
      show(is_terminal ? '\r' : '\n');
    }
  }
  show('\n');
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace baton::deploy
