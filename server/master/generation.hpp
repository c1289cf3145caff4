#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "config/load.hpp"
#include "core/user.hpp"
#include "server/master/listeners.hpp"
#include "server/master/supervisor.hpp"

namespace baton::master {

/// One config, with everything that the master has opened for it. A reload builds a new one beside
/// the old; whichever loses is destroyed, which closes what only it used.
struct Generation {
  /// Where old workers put connections for the worker of one slot.
  struct Inbox {
    SharedFd read_end;
    SharedFd write_end;
  };

  config::Config config;
  std::size_t worker_count = 0;
  std::optional<User> user;
  Listeners listeners;
  std::vector<Inbox> inboxes;           // Like the sockets, they never get fewer.
  std::shared_ptr<SharedMemory> rates;  // Kept, so that a reload gives nobody a new allowance.
  std::shared_ptr<SharedMemory> ticket_memory;  // Kept too, so that TLS sessions still resume.
  std::shared_ptr<const tls::Context> tls;
  SharedFd access_log;
  SharedFd error_log;
  std::shared_ptr<OwnedPath> pid_file;

  /// The generation that follows this one. Throws if any part of it cannot be had.
  Generation prepare_next(config::Source source) const;
  /// The config as it was loaded, whatever has happened to its files since.
  config::Source running_config() const { return {"(the running config)", "", config.effective}; }
  /// Kept apart from prepare_next(), which a binary on trial also calls.
  void write_pid_file(const Generation& previous);

  tls::TicketKeys& ticket_keys() const { return ticket_memory->as<tls::TicketKeys>().front(); }
  /// One worker's `buffer_memory`.
  std::size_t buffer_memory() const;

  Supervisor::Plan plan() const { return {worker_count, config.limits.drain_timeout}; }

  void save(StateWriter& state) const;
  static Generation restore(StateReader& state);
};

}  // namespace baton::master
