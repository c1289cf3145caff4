#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/event_loop.hpp"
#include "server/ipc/configuration.hpp"

namespace baton::master {

/// The UDP sockets of one generation, and the steering that takes each packet to its worker.
///
/// The sockets at one address form a SO_REUSEPORT group, and a socket's place there is its *lane*.
/// Each living worker has a lane of its own, which it writes into its connection IDs. A program in
/// the kernel reads the lane from each packet, and deals new clients out among the workers that
/// serve. So old workers keep their connections, however many generations there are.
///
/// Closing a socket would move another into its lane, so a group only grows. A lane's worker is
/// recorded as its socket's owner (F_SETOWN), where even the master after a restart finds it.
class QuicSockets {
 public:
  /// Takes over what systemd has held for the last master: sockets, by the names that it gave them.
  void inherit(std::map<std::string, UniqueFd> stored);
  /// Those of these that `config` still needs, and newly bound ones. An address whose port is in
  /// use has to wait, since old workers keep a port until their last reply has ended.
  QuicSockets plan(const config::Config& config, const std::vector<ipc::Binding>& bindings) const;
  /// Has systemd close the sockets that `next` does not have.
  void forget_all_but(const QuicSockets& next) const;

  /// For each address, the sockets up to the worker's own, which it gets now if it has none.
  /// For a worker that has yet to be forked, pass our own pid, and then call hand_over().
  std::vector<SharedFd> sockets_for(pid_t worker) const;
  void hand_over(pid_t worker) const;
  /// Call this when a worker has come or gone, or has begun or ceased to serve.
  void steer(const std::set<pid_t>& serving) const;

  /// Tells the clients of a worker that has died. `peers` is its quic::PeerTable.
  void reset_peers(EventLoop& loop, const SharedMemory& peers) const;

  /// Binds the addresses that have been waiting, if it now can. Returns whether there were any.
  bool bind_waiting();
  const std::vector<SocketAddress>& waiting() const { return waiting_; }
  bool empty() const { return groups_.empty(); }
  /// The secret for tokens. It stays the same through reloads and upgrades.
  const std::string& key() const { return key_; }
  std::vector<std::string> announcements() const;
  void describe(Record& record) { record.list("group", groups_).field("key", key_); }

 private:
  struct Group {
    SocketAddress address;
    std::vector<SharedFd> sockets;
    std::size_t stored_count = 0;  // How many of them systemd has.

    std::string store_name(std::size_t lane) const;
    void describe(Record& record) { record.field("address", address).list("socket", sockets); }
  };

  std::shared_ptr<Group> find(const SocketAddress& address) const;

  std::vector<std::shared_ptr<Group>> groups_;  // Generations share those that they have in common.
  std::vector<SocketAddress> waiting_;
  std::string key_;
};

}  // namespace baton::master
