#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/shared_memory.hpp"
#include "server/master/acme/storage.hpp"
#include "server/master/listeners.hpp"
#include "server/master/loaded_config.hpp"
#include "server/master/quic_sockets.hpp"
#include "server/tls/ticket_keys.hpp"

namespace baton::master {

/// One config, with everything that the master has opened for it. A reload builds a new one beside
/// the old; whichever loses is destroyed, which closes what only it used.
struct Generation : LoadedConfig {
  /// Where old workers put connections for the worker of one slot.
  struct Inbox {
    SharedFd read_end;
    SharedFd write_end;

    void describe(Record& record) {
      record.field("read end", read_end).field("write end", write_end);
    }
  };

  std::size_t worker_count = 0;
  Listeners listeners;
  QuicSockets quic;
  std::vector<Inbox> inboxes;           // Never fewer, since one may hold connections.
  std::shared_ptr<SharedMemory> rates;  // Kept, so that a reload gives nobody a new allowance.
  std::shared_ptr<SharedMemory> ticket_memory;  // Kept, so that TLS sessions still resume.
  std::map<std::string, SharedFd> logs;  // By name, as in config::logs_of(). Null if it is off.
  std::shared_ptr<OwnedPath> pid_file;
  std::optional<acme::Storage> acme_storage;
  std::string acme_thumbprint;

  /// The generation that follows this one. Throws if any part of it cannot be had.
  Generation prepare_next(LoadedConfig loaded) const;
  /// Kept apart from prepare_next(), since a binary on trial must store nothing.
  void open_acme_storage();
  void write_pid_file(const Generation& previous);
  /// Whether the workers of `previous` can switch to this one.
  bool suits_workers_of(const Generation& previous) const {
    return worker_count == previous.worker_count && user == previous.user;
  }

  /// Such as "listening on http://127.0.0.1:8080/", for each address.
  std::vector<std::string> announcements() const;
  tls::TicketKeys& ticket_keys() const { return ticket_memory->as<tls::TicketKeys>().front(); }
  /// What its workers compile. `site_slots` says where they count each site.
  ipc::Configuration for_workers(std::vector<std::uint64_t> site_slots) const;

  void describe(Record& record);
};

}  // namespace baton::master
