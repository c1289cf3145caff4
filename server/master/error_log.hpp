#pragma once

#include <deque>
#include <string>

#include "core/event_loop.hpp"
#include "core/log.hpp"

namespace baton::master {

/// The master's output. It cannot use a LogWriter, whose thread would make forking unsafe, and must
/// not block on a pipe that nobody reads. So lines wait here, and a timer tries again.
class ErrorLog : Pinned {
 public:
  /// Until use() is called, the log goes to stderr.
  explicit ErrorLog(EventLoop& loop);
  ~ErrorLog();

  /// `file` is null if the log is off.
  void use(SharedFd file, log::Level level);
  void print_to_stderr(std::string_view line) { add(stderr_, line); }

 private:
  struct Output {
    SharedFd file;
    std::deque<std::string> lines;
  };

  void add(Output& output, std::string_view line);
  void flush(Output& output, Duration patience);

  Output log_;
  Output stderr_;
  Timer retry_;
};

}  // namespace baton::master
