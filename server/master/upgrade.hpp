#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "core/event_loop.hpp"
#include "core/file_version.hpp"
#include "core/record.hpp"
#include "server/master/generation.hpp"
#include "server/master/invocation.hpp"

// A binary upgrade. The binary on disk first runs as a child, on trial: it gets the master's state
// without its descriptors, and must prepare the next generation and start a worker. Only then does
// the master exec it. What the trial has loaded goes into the state, so that after the exec neither
// the config nor a credential has to be read again.
namespace baton::master {

class Trial : Pinned {
 public:
  /// Throws if the binary cannot be started.
  Trial(EventLoop& loop, const Invocation& invocation, const Record& state);
  ~Trial();

  pid_t pid() const { return pid_; }
  /// Given the child's exit status, throws with the cause unless the binary has passed.
  /// Returns its findings, which only the new binary needs to understand.
  std::string conclude(int status);

 private:
  void kill() const;

  std::string binary_;
  FileVersion version_;
  UniqueFd state_;  // The trial leaves its findings here.
  UniqueFd output_;
  pid_t pid_ = 0;
  bool timed_out_ = false;
  Timer deadline_;
};

/// Replaces this process with the binary on disk. Throws, with nothing changed, if it cannot.
[[noreturn]] void become_new_binary(const Invocation& invocation, const Record& state);

/// In the new binary: the state of the master that it replaces, if this is an upgrade.
/// Throws if the state is of a version that this binary cannot take over from.
std::optional<std::string> take_upgrade_state();

/// In the new binary: if it is on trial, gives the running master's state to `test`, passes on the
/// findings that it returns, and returns true. Throws as take_upgrade_state() does.
bool answer_trial(const std::function<Record(const std::string& state)>& test);

/// Throws unless a worker of this binary comes up with `generation`, whose sockets it leaves alone.
void try_worker(Generation generation, ipc::Credentials credentials);

}  // namespace baton::master
