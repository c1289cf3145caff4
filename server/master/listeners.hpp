#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "core/record.hpp"
#include "server/ipc/configuration.hpp"
#include "server/master/fd_store.hpp"
#include "server/master/sockets.hpp"

namespace baton::master {

/// The listening sockets of one generation. Generations share the sockets that they have in
/// common, so a socket closes only when the last generation that needs it is gone.
///
/// Closing one socket of a SO_REUSEPORT group resets the connections queued on it. So a group never
/// shrinks, and one for a specific address stays for as long as a wildcard covers that address.
class Listeners {
 public:
  /// The sockets that systemd passed, if any: a socket unit's, and those that the last master
  /// stored.
  static Listeners from_systemd(fd_store::PassedSockets passed);
  /// The addresses of the socket unit, as a config would name them.
  std::vector<std::string> systemd_addresses() const;

  /// The listeners for `config`: those of these that it still needs, and newly bound ones.
  /// Nothing changes for clients until start() is called on the result.
  Listeners plan(const config::Config& config, std::size_t worker_count) const;
  void start();

  /// Has systemd hold these sockets for the next master, in place of any that it held before.
  void store() const;
  /// Leaves the files of Unix sockets for the next master.
  void release_files();

  /// The sockets that a worker accepts on. Spare ones are dealt out too.
  std::vector<SharedFd> sockets_for(std::size_t slot, std::size_t worker_count) const;
  const std::vector<ipc::Binding>& bindings() const { return bindings_; }

  /// Such as "listening on http://127.0.0.1:8080/", for each address.
  std::vector<std::string> announcements() const;

  void describe(Record& record) { record.list("group", groups_).list("binding", bindings_); }

 private:
  struct Group {
    SocketAddress address;
    bool from_systemd = false;  // From a socket unit.
    bool dual_stack = false;
    bool needs_claim = false;  // New, on a port that we did not have.
    std::vector<SharedFd> sockets;
    std::shared_ptr<OwnedPath> file;

    /// Whether all workers accept on its one socket.
    bool is_shared() const { return from_systemd || address.is_unix(); }
    bool serves(const SocketAddress& other) const;
    void describe(Record& record);
  };

  void inherit(UniqueFd socket);
  void add(const config::Listen& listen, const Listeners& previous);
  SocketAddress add_group(SocketAddress address, const Listeners& previous);
  void keep_covered_groups(const Listeners& previous);
  const Group* find_group(const SocketAddress& address) const;
  const ipc::Binding* find_binding(const SocketAddress& configured, config::Purpose purpose) const;
  bool overlaps(const SocketAddress& address) const;

  std::vector<Group> groups_;
  std::vector<ipc::Binding> bindings_;
};

}  // namespace baton::master
