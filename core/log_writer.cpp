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

/// Returns how many bytes were written, which is 0 if the file may take them later, or -1.
ssize_t write_or_pause(int fd, std::string_view lines) {
  const ssize_t count = ::write(fd, lines.data(), lines.size());
  if (count >= 0) return count;
  if (errno == EAGAIN) {
    pollfd writable{.fd = fd, .events = POLLOUT};
    ::poll(&writable, 1, static_cast<int>(retry_delay.count()));
    return 0;
  }
  if (errno != ENOSPC && errno != EDQUOT && errno != EINTR) return -1;
  std::this_thread::sleep_for(retry_delay);
  return 0;
}

}  // namespace

struct LogWriter::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  SharedFd file;
  std::size_t write_size = 0;
  std::size_t max_waiting_bytes = 0;
  std::deque<std::string> waiting;
  std::size_t waiting_bytes = 0;
  std::atomic<std::uint64_t> lost = 0;
  bool started = false;
  bool closing = false;
  bool ends_when_empty = false;

  void use(UniqueFd next) {
    write_size = atomic_write_size(next.get());
    file = share(std::move(next));
  }

  void run() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return closing || ends_when_empty || !waiting.empty(); });
      if (closing || waiting.empty()) return;
      write_first_batch(lock);
    }
  }

  void write_first_batch(std::unique_lock<std::mutex>& lock) {
    std::string_view rest = waiting.front();  // A deque's elements stay put while it grows.
    while (!rest.empty() && !closing) {
      const SharedFd target = file;
      const std::string_view lines = first_lines(rest, write_size);
      lock.unlock();
      ssize_t count = write_or_pause(target->get(), lines);
      lock.lock();
      if (count == 0 && !started) count = -1;  // Only a thread of our own may keep trying.
      if (count < 0) lost += count_lines(lines);
      const std::size_t done = count < 0 ? lines.size() : static_cast<std::size_t>(count);
      rest.remove_prefix(done);
      waiting_bytes -= done;
    }
    waiting.pop_front();
    changed.notify_all();
  }
};

LogWriter::LogWriter(UniqueFd file, std::size_t max_waiting_bytes)
    : shared_(std::make_shared<Shared>()) {
  shared_->max_waiting_bytes = max_waiting_bytes;
  shared_->use(std::move(file));
}

void LogWriter::close() {
  std::unique_lock lock(shared_->mutex);
  if (shared_->closing || shared_->ends_when_empty) return;
  for (std::size_t before = SIZE_MAX; shared_->waiting_bytes < before;) {
    before = shared_->waiting_bytes;
    if (shared_->changed.wait_for(lock, 1s, [this] { return shared_->waiting.empty(); })) break;
  }
  shared_->closing = true;
  std::size_t unwritten = shared_->waiting_bytes;
  for (auto batch = shared_->waiting.rbegin(); unwritten > 0; ++batch) {
    const std::size_t size = std::min(unwritten, batch->size());
    shared_->lost += count_lines(std::string_view(*batch).substr(batch->size() - size));
    unwritten -= size;
  }
  shared_->changed.notify_all();
}

void LogWriter::close_in_background() {
  const std::lock_guard lock(shared_->mutex);
  shared_->ends_when_empty = true;
  shared_->changed.notify_all();
}

void LogWriter::write(std::string_view lines) {
  if (lines.empty()) return;
  std::unique_lock lock(shared_->mutex);
  if (shared_->waiting_bytes + lines.size() > shared_->max_waiting_bytes) {
    shared_->lost += count_lines(lines);
    return;
  }
  shared_->waiting.emplace_back(lines);
  shared_->waiting_bytes += lines.size();
  try {
    if (!shared_->started) std::thread([shared = shared_] { shared->run(); }).detach();
    shared_->started = true;
  } catch (const std::system_error&) {
    shared_->write_first_batch(lock);  // A limit on tasks leaves only this thread to write.
  }
  shared_->changed.notify_all();
}

void LogWriter::switch_to(UniqueFd file) {
  std::unique_lock lock(shared_->mutex);
  shared_->changed.wait_for(lock, 100ms, [this] { return shared_->waiting.empty(); });
  shared_->use(std::move(file));
}

std::size_t LogWriter::max_line_size() const {
  return shared_->write_size;  // Only the calling thread changes it.
}

std::uint64_t LogWriter::take_lost_count() {
  return shared_->lost.load(std::memory_order_relaxed) == 0 ? 0 : shared_->lost.exchange(0);
}

}  // namespace baton
