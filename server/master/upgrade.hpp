#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "core/event_loop.hpp"
#include "core/file_version.hpp"
#include "server/master/invocation.hpp"
#include "server/master/saved_state.hpp"

// A binary upgrade. The binary on disk first runs as a child, on trial: it gets the master's state
// without its descriptors, and must prepare the next generation and start a worker. Only then does
// the master exec it. What the trial has loaded goes into the state, so that after the exec neither
// the config nor a credential has to be read again.
namespace baton::master {

class Trial : Pinned {
 public:
  /// Throws if the binary cannot be started.
  Trial(EventLoop& loop, const Invocation& invocation, const StateWriter& state);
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
[[noreturn]] void become_new_binary(const Invocation& invocation, const StateWriter& state);

/// In the new binary: the state of the master that it replaces, if this is an upgrade.
std::optional<std::string> take_upgrade_state();

/// In the new binary: if it is on trial, takes the test and returns true. Throws if it fails.
bool stand_trial(Invocation invocation);

}  // namespace baton::master
