#include "server/master/error_log.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace baton::master {
namespace {

constexpr std::size_t max_waiting_lines = 1000;
constexpr useconds_t max_blocked_microseconds = 20'000;

/// A worker can fill the pipe between the poll and the write. O_NONBLOCK is no way out, because it
/// would apply to everyone who shares the pipe; so an alarm interrupts the write.
ssize_t write_briefly(int fd, std::string_view bytes, Duration patience) {
  pollfd writable{.fd = fd, .events = POLLOUT};
  errno = EAGAIN;
  if (::poll(&writable, 1, static_cast<int>(patience.count())) <= 0) return -1;
  ::ualarm(max_blocked_microseconds, max_blocked_microseconds);
  const ssize_t count = ::write(fd, bytes.data(), bytes.size());
  ::ualarm(0, 0);
  return count;
}

}  // namespace

ErrorLog::ErrorLog(EventLoop& loop)
    : stderr_{share(duplicate(STDERR_FILENO))}, retry_(loop.timers(), [this] {
        for (Output* output : {&stderr_, &log_}) flush(*output, 0ms);
      }) {
  struct sigaction interrupt {};
  interrupt.sa_handler = [](int) {};
  ::sigaction(SIGALRM, &interrupt, nullptr);
  use(stderr_.file, log::Level::info);
}

ErrorLog::~ErrorLog() {
  for (Output* output : {&stderr_, &log_}) flush(*output, 200ms);
  log::configure(log::Level::error, [](std::string_view) {});
}

void ErrorLog::use(SharedFd file, log::Level level) {
  log_.file = std::move(file);
  if (!log_.file) log_.lines.clear();
  log::configure(level, [this](std::string_view line) { add(log_, line); });
}

void ErrorLog::add(Output& output, std::string_view line) {
  if (!output.file) return;
  if (output.lines.size() < max_waiting_lines) output.lines.emplace_back(line);
  flush(output, 0ms);
}

void ErrorLog::flush(Output& output, Duration patience) {
  while (!output.lines.empty()) {
    std::string& line = output.lines.front();
    const ssize_t count = write_briefly(output.file->get(), line, patience);
    if (count < 0 && (errno == EAGAIN || errno == EINTR || errno == ENOSPC)) {
      return retry_.start(200ms);
    }
    line.erase(0, count < 0 ? line.size() : static_cast<std::size_t>(count));
    if (line.empty()) output.lines.pop_front();
  }
}

}  // namespace baton::master
