#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>

#include "core/event_loop.hpp"
#include "server/ipc/messages.hpp"
#include "server/ipc/stats.hpp"
#include "server/master/fd_store.hpp"
#include "server/master/generation.hpp"

namespace baton::master {

/// The master's end of one worker process.
class Child : Pinned {
 public:
  using OnMessage = std::function<void(const ipc::MessageReader::Received&)>;

  /// It has no process until start() or describe() gives it one.
  Child(EventLoop& loop, OnMessage on_message);

  /// Starts the worker for one slot of `generation`. Throws if it cannot.
  void start(const Generation& generation, std::size_t slot, ipc::Configuration configuration,
             ipc::Credentials credentials);
  void describe(Record& record);
  /// Starts a connector for the generation with this number. If that fails, the worker sees its
  /// channel close, and asks again.
  void start_connector(const Generation& generation, std::uint64_t number, int channel);

  pid_t pid() const { return pid_; }
  int channel() const { return channel_.get(); }
  /// The write end, which is not open unless systemd runs us.
  const UniqueFd& lifeline() const { return lifeline_; }
  const ipc::WorkerStats& stats() const { return stats_.as<ipc::WorkerStats>().front(); }
  std::span<const ipc::SiteStats> site_stats() const { return site_stats_.as<ipc::SiteStats>(); }
  /// Empty if the worker runs a binary without HTTP/3.
  const SharedMemory& quic_peers() const { return quic_peers_; }
  /// Makes room for the counters of `slot_count` sites. The worker maps the result anew.
  SharedFd widen_site_stats(std::size_t slot_count);

  void send(const ipc::Message& message, std::vector<SharedFd> fds = {});
  void send(std::shared_ptr<const std::string> encoded, std::vector<SharedFd> fds = {});
  /// Once the worker has exited: the cause that it gave, if any.
  std::string last_words();
  void kill() const;
  /// Call this at a steady pace. Returns how many calls in a row have found the loop not turning.
  int check_pulse();

  /// config::logs_of() the config that the worker has, which may be older than the master's.
  std::map<std::string, std::string> logs;
  int unanswered_reopens = 0;

 private:
  void watch_channel();
  void read_messages();
  void flush();

  EventLoop& loop_;
  SharedMemory stats_;
  SharedMemory site_stats_;
  SharedMemory quic_peers_;
  pid_t pid_ = 0;
  UniqueFd channel_;
  UniqueFd lifeline_;   // We keep a copy, because the unit may have no store.
  UniqueFd connector_;  // A pidfd of the newest.
  std::uint64_t connector_generation_ = 0;
  OnMessage on_message_;
  std::optional<Watch> watch_;
  ipc::MessageReader reader_;
  ipc::MessageQueue queue_;
  Timer retry_;
  std::string failure_;
  std::uint64_t last_turn_ = 0;
  int missed_beats_ = 0;
};

/// "exit status 1" or "killed by signal 9 (Killed)", from a status of waitpid.
std::string describe_exit(int status);

}  // namespace baton::master
