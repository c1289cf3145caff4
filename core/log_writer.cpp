#include "core/log_writer.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace baton {
namespace {

constexpr Duration retry_delay = 200ms;
constexpr Duration patience_at_close = 1s;
constexpr std::size_t max_threads = 8;

std::uint64_t count_lines(std::string_view lines) {
  return static_cast<std::uint64_t>(std::count(lines.begin(), lines.end(), '\n'));
}

std::size_t atomic_write_size(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? SIZE_MAX : PIPE_BUF;
}

/// As many whole lines as fit in `limit` bytes.
std::string_view first_lines(std::string_view lines, std::size_t limit) {
  if (lines.size() <= limit) return lines;
  const std::size_t last = lines.rfind('\n', limit - 1);
  return lines.substr(0, last == std::string_view::npos ? limit : last + 1);
}

/// Whether the same lines may be taken later, when someone has made room.
bool is_full_disk(int error) {
  return error == ENOSPC || error == EDQUOT;
}

struct Written {
  std::size_t size = 0;
  int error = 0;  // A pipe that is merely full has none.
};

Written write_or_pause(int fd, std::string_view lines) {
  const ssize_t count = ::write(fd, lines.data(), lines.size());
  if (count >= 0) return {.size = static_cast<std::size_t>(count)};
  const int error = errno;
  if (error == EAGAIN || error == EINTR) {
    pollfd writable{.fd = fd, .events = POLLOUT};
    ::poll(&writable, 1, static_cast<int>(retry_delay.count()));
    return {};
  }
  if (is_full_disk(error)) std::this_thread::sleep_for(retry_delay);
  return {.error = error};
}

}  // namespace

/// The threads that all of a process's writers share. Files take turns, one write at a time, and a
/// file has at most one thread, so one that stalls leaves the other threads to the rest.
struct LogWriter::Threads {
  std::mutex mutex;  // It guards every Shared too.
  std::condition_variable has_work;
  std::condition_variable has_written;
  std::deque<std::shared_ptr<Shared>> turns;
  // Files that took nothing in their last turn. Each try holds a thread, so the others go first.
  std::deque<std::shared_ptr<Shared>> retries;
  std::size_t count = 0;
  std::size_t busy = 0;

  /// Never destroyed, because its threads run until the process exits.
  static Threads& instance() {
    static auto* const threads = new Threads;
    return *threads;
  }

  void add(std::shared_ptr<Shared> log, std::unique_lock<std::mutex>& lock);
  void run();
  void take_turn(std::unique_lock<std::mutex>& lock);
};

struct LogWriter::Shared {
  SharedFd file;
  std::size_t write_size = 0;
  std::size_t max_waiting_bytes = 0;
  std::deque<std::string> waiting;
  MemoryBudget::Charge waiting_bytes;
  std::size_t written_of_first = 0;
  TimePoint last_progress;
  std::atomic<std::uint64_t> lost = 0;
  int last_error = 0;
  std::atomic<int> new_error = 0;
  bool closing = false;
  bool is_left_to_threads = false;

  void use(SharedFd next) {
    write_size = atomic_write_size(next->get());
    file = std::move(next);
    last_error = 0;
  }

  /// Returns false if the same lines are to be tried again.
  bool write_some(std::unique_lock<std::mutex>& lock, bool may_retry) {
    const std::string_view batch = waiting.front();  // A deque's elements stay put while it grows.
    const std::string_view lines = first_lines(batch.substr(written_of_first), write_size);
    SharedFd target = file;
    lock.unlock();
    const auto [count, error] = write_or_pause(target->get(), lines);
    target.reset();
    lock.lock();
    if (error != 0 && error != last_error) new_error = error;
    last_error = error;
    if (count == 0 && may_retry && (error == 0 || is_full_disk(error))) return false;
    if (count == 0) lost += count_lines(lines);
    const std::size_t done = count == 0 ? lines.size() : count;
    last_progress = steady_now();
    waiting_bytes.resize(waiting_bytes.size() - done);
    written_of_first += done;
    if (written_of_first < batch.size()) return true;
    written_of_first = 0;
    waiting.pop_front();
    return true;
  }
};

void LogWriter::Threads::add(std::shared_ptr<Shared> log, std::unique_lock<std::mutex>& lock) {
  turns.push_back(std::move(log));
  has_work.notify_one();
  if (count >= std::min(busy + turns.size() + retries.size(), max_threads)) return;
  try {
    std::thread([this] { run(); }).detach();
    ++count;
  } catch (const std::system_error&) {
    // A limit on tasks may leave only this thread to write.
    while (count == 0 && !turns.empty()) take_turn(lock);
  }
}

void LogWriter::Threads::run() {
  std::unique_lock lock(mutex);
  while (true) {
    has_work.wait(lock, [this] { return !turns.empty() || !retries.empty(); });
    take_turn(lock);
  }
}

void LogWriter::Threads::take_turn(std::unique_lock<std::mutex>& lock) {
  std::deque<std::shared_ptr<Shared>>& queue = turns.empty() ? retries : turns;
  std::shared_ptr<Shared> log = std::move(queue.front());
  queue.pop_front();
  ++busy;
  // Only our own threads may keep trying.
  const bool has_moved_on = log->closing || log->write_some(lock, count > 0);
  --busy;
  has_written.notify_all();
  if (!log->closing && !log->waiting.empty()) {
    return (has_moved_on ? turns : retries).push_back(std::move(log));
  }
  lock.unlock();
  log.reset();  // This may close the file, which can wait for its disk.
  lock.lock();
}

LogWriter::LogWriter(SharedFd file, std::size_t max_waiting_bytes, const MemoryBudget& memory)
    : memory_(memory), shared_(std::make_shared<Shared>()) {
  shared_->waiting_bytes = memory.charge(0);
  shared_->max_waiting_bytes = max_waiting_bytes;
  shared_->use(std::move(file));
}

void LogWriter::close() {
  Threads& threads = Threads::instance();
  std::unique_lock lock(threads.mutex);
  if (shared_->closing || shared_->is_left_to_threads) return;
  // All files count from one moment, so that many stalled ones take no longer than one.
  static const TimePoint first_close = steady_now();
  const auto deadline = [&] {
    return std::max(first_close, shared_->last_progress) + patience_at_close;
  };
  while (!shared_->waiting.empty() && steady_now() < deadline()) {
    threads.has_written.wait_until(lock, deadline());
  }
  shared_->closing = true;
  std::size_t unwritten = shared_->waiting_bytes.size();
  for (auto batch = shared_->waiting.rbegin(); unwritten > 0; ++batch) {
    const std::size_t size = std::min(unwritten, batch->size());
    shared_->lost += count_lines(std::string_view(*batch).substr(batch->size() - size));
    unwritten -= size;
  }
}

void LogWriter::close_in_background() {
  shared_->is_left_to_threads = true;  // Only the calling thread reads it.
}

void LogWriter::write(std::string_view lines, Duration patience) {
  if (lines.empty()) return;
  Threads& threads = Threads::instance();
  std::unique_lock lock(threads.mutex);
  const std::size_t size = shared_->waiting_bytes.size() + lines.size();
  // Files that are behind leave part of the memory to those that keep up.
  const bool has_room = shared_->waiting.empty() ? memory_.used() + lines.size() <= memory_.limit()
                                                 : memory_.has_room_for(lines.size());
  if (size > shared_->max_waiting_bytes || !has_room) {
    shared_->lost += count_lines(lines);
    return;
  }
  shared_->waiting.emplace_back(lines);
  shared_->waiting_bytes.resize(size);
  if (shared_->waiting.size() > 1) return;  // The file is in the threads' queue already.
  shared_->last_progress = steady_now();
  threads.add(shared_, lock);
  if (patience == 0ms) return;
  threads.has_written.wait_for(lock, patience, [this] { return shared_->waiting.empty(); });
}

void LogWriter::switch_to(SharedFd file) {
  SharedFd old;  // It is closed once the lock is released.
  const std::lock_guard lock(Threads::instance().mutex);
  old = shared_->file;
  shared_->use(std::move(file));
}

bool LogWriter::has_waiting_lines() const {
  const std::lock_guard lock(Threads::instance().mutex);
  return !shared_->waiting.empty();
}

std::size_t LogWriter::max_line_size() const {
  return shared_->write_size;  // Only the calling thread changes it.
}

std::uint64_t LogWriter::take_lost_count() {
  return shared_->lost.load(std::memory_order_relaxed) == 0 ? 0 : shared_->lost.exchange(0);
}

int LogWriter::take_error() {
  return shared_->new_error.exchange(0);
}

}  // namespace baton
