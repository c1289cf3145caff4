#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "core/event_loop.hpp"
#include "core/shared_memory.hpp"
#include "server/ipc/messages.hpp"
#include "server/master/generation.hpp"

namespace baton::master {

/// The master's end of one worker process.
class Child : Pinned {
 public:
  using OnMessage = std::function<void(const ipc::Message&, const std::vector<UniqueFd>&)>;

  /// Forks the worker for `slot` of `generation`. Throws if it cannot.
  Child(EventLoop& loop, const Generation& generation, std::size_t slot, OnMessage on_message);
  /// Takes over a worker from the master that ran before an upgrade.
  Child(EventLoop& loop, StateReader& state, OnMessage on_message);
  void save(StateWriter& state) const;

  pid_t pid() const { return pid_; }
  ipc::Stats stats() const { return ipc::Stats(memory_); }

  void send(const ipc::Message& message, std::vector<SharedFd> fds = {});
  /// Once the worker has exited: the cause that it gave, if any.
  std::string last_words();
  void kill() const;
  /// Call this at a steady pace. Returns how many calls in a row have found the loop not turning.
  int check_pulse();

  /// From the worker's own config, which may be older than the master's.
  std::vector<std::string> site_names;
  std::string access_log;
  std::string error_log;
  int unanswered_reopens = 0;

 private:
  [[noreturn]] void become_worker(const Generation& generation, std::size_t slot, int channel);
  void read_messages();
  void flush();

  SharedMemory memory_;
  pid_t pid_ = 0;
  UniqueFd channel_;
  OnMessage on_message_;
  std::optional<Watch> watch_;
  std::deque<std::pair<std::string, std::vector<SharedFd>>> outbox_;
  Timer retry_;
  std::string failure_;
  std::uint64_t last_turn_ = 0;
  int missed_beats_ = 0;
};

/// "exit status 1" or "killed by signal 9 (Killed)", from a status of waitpid.
std::string describe_exit(int status);

}  // namespace baton::master
