#include "server/master/listeners.hpp"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>

namespace baton::master {

bool Listeners::Group::serves(const SocketAddress& other) const {
  return address == other ||
         (dual_stack && other.ip.is_wildcard() && !other.is_unix() && other.port == address.port);
}

Listeners Listeners::from_systemd(fd_store::PassedSockets passed) {
  Listeners listeners;
  for (UniqueFd& socket : passed.from_socket_unit) {
    const int fd = socket.get();
    if (::sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0) {
      throw std::runtime_error(
          "LISTEN_FDS has something other than a listening socket; use ListenStream and Accept=no");
    }
    tune_listener(fd);
    const SocketAddress address = local_address(fd);
    listeners.groups_.push_back({.address = address,
                                 .from_systemd = true,
                                 .dual_stack = address.ip.is_wildcard() && is_dual_stack(fd),
                                 .sockets = {share(std::move(socket))}});
  }
  for (UniqueFd& socket : passed.from_last_master) listeners.inherit(std::move(socket));
  return listeners;
}

/// The socket is ours as if we had bound it, so plan() keeps or drops it as in a reload.
void Listeners::inherit(UniqueFd socket) {
  const SocketAddress address = local_address(socket.get());
  // No client can reach a Unix socket whose file is gone.
  if (address.is_unix() && ::access(address.path.c_str(), F_OK) != 0) return;
  auto group = std::find_if(groups_.begin(), groups_.end(),
                            [&](const Group& other) { return other.address == address; });
  if (group == groups_.end()) group = groups_.insert(group, {.address = address});
  group->sockets.push_back(share(std::move(socket)));
  if (address.is_unix()) group->file = std::make_shared<OwnedPath>(address.path);
}

void Listeners::store() const {
  std::vector<int> fds;
  for (const Group& group : groups_) {
    if (group.from_systemd) continue;
    for (const SharedFd& socket : group.sockets) fds.push_back(socket->get());
  }
  fd_store::remove(fd_store::listeners);
  fd_store::add(fd_store::listeners, fds);
}

void Listeners::release_files() {
  for (const Group& group : groups_) {
    if (group.file) group.file->release();
  }
}

std::vector<std::string> Listeners::systemd_addresses() const {
  std::vector<std::string> addresses;
  for (const Group& group : groups_) {
    if (!group.from_systemd) continue;
    addresses.push_back(group.dual_stack ? fmt::format(":{}", group.address.port)
                                         : group.address.text());
  }
  return addresses;
}

Listeners Listeners::plan(const config::Config& config, std::size_t worker_count) const {
  Listeners next;
  for (const config::Site& site : config.sites) {
    for (const config::Listen& listen : site.listen) next.add(listen, *this);
  }
  for (const config::Listen& listen : config.status_listen) next.add(listen, *this);
  next.keep_covered_groups(*this);
  for (Group& group : next.groups_) {
    while (!group.is_shared() && group.sockets.size() < worker_count) {
      group.sockets.push_back(share(bind_socket(group.address)));
    }
  }
  return next;
}

void Listeners::add(const config::Listen& listen, const Listeners& previous) {
  std::vector<SocketAddress> addresses = listen.addresses;
  // ":80" and "localhost:80" must work without IPv6.
  const bool has_v4 = std::any_of(addresses.begin(), addresses.end(),
                                  [](const SocketAddress& address) { return address.ip.is_v4(); });
  std::erase_if(addresses, [&](const SocketAddress& address) {
    return has_v4 && !address.ip.is_v4() && !find_binding(address, listen.purpose) &&
           !is_available(address);
  });
  std::uint16_t port = addresses.front().port;
  for (const SocketAddress& configured : addresses) {
    if (find_binding(configured, listen.purpose) == nullptr) {
      SocketAddress wanted = configured;
      const ipc::Binding* before = previous.find_binding(configured, listen.purpose);
      wanted.port = before != nullptr ? before->bound.port : port;
      bindings_.push_back({configured, add_group(wanted, previous), listen.purpose});
    }
    port = find_binding(configured, listen.purpose)->bound.port;
  }
}

SocketAddress Listeners::add_group(SocketAddress address, const Listeners& previous) {
  if (find_group(address) != nullptr) return address;
  if (const Group* kept = previous.find_group(address)) {
    groups_.push_back(*kept);
    return address;
  }
  // claim() would fail on an address that our own sockets overlap.
  const bool needs_claim = !address.is_unix() && !previous.overlaps(address);
  if (needs_claim) address = claim(address);
  Group group{.address = address, .needs_claim = needs_claim};
  group.sockets.push_back(share(bind_socket(address)));
  if (address.is_unix()) group.file = std::make_shared<OwnedPath>(address.path);
  groups_.push_back(std::move(group));
  return address;
}

void Listeners::keep_covered_groups(const Listeners& previous) {
  for (const Group& group : previous.groups_) {
    const bool is_covered = std::any_of(bindings_.begin(), bindings_.end(), [&](auto& binding) {
      return binding.bound.covers(group.address);
    });
    if (!is_covered && group.from_systemd) {
      throw std::runtime_error(fmt::format(
          "systemd passed a socket for {}, but no site listens there", group.address.text()));
    }
    if (is_covered && find_group(group.address) == nullptr) groups_.push_back(group);
  }
}

void Listeners::start() {
  // plan() has claimed these, but a server that was starting at the same time may have them by now.
  for (Group& group : groups_) {
    if (std::exchange(group.needs_claim, false)) claim(group.address);
  }
  for (const Group& group : groups_) {
    if (group.from_systemd) continue;
    for (const SharedFd& socket : group.sockets) start_listening(socket->get(), group.address);
  }
}

std::vector<SharedFd> Listeners::sockets_for(std::size_t slot, std::size_t worker_count) const {
  std::vector<SharedFd> sockets;
  for (const Group& group : groups_) {
    for (std::size_t i = 0; i < group.sockets.size(); ++i) {
      if (group.is_shared() || i % worker_count == slot) sockets.push_back(group.sockets[i]);
    }
  }
  return sockets;
}

std::vector<std::string> Listeners::announcements() const {
  std::vector<std::string> lines;
  for (const ipc::Binding& binding : bindings_) {
    const char* scheme = binding.purpose == config::Purpose::https ? "https" : "http";
    const std::string address = binding.bound.text();
    lines.push_back(
        fmt::format("{} on {}", binding.purpose == config::Purpose::status ? "status" : "listening",
                    binding.bound.is_unix() ? address : fmt::format("{}://{}/", scheme, address)));
  }
  return lines;
}

const Listeners::Group* Listeners::find_group(const SocketAddress& address) const {
  const auto found = std::find_if(groups_.begin(), groups_.end(),
                                  [&](const Group& group) { return group.serves(address); });
  return found == groups_.end() ? nullptr : &*found;
}

const ipc::Binding* Listeners::find_binding(const SocketAddress& configured,
                                            config::Purpose purpose) const {
  const auto found = std::find_if(bindings_.begin(), bindings_.end(), [&](auto& binding) {
    return binding.configured == configured && binding.purpose == purpose;
  });
  return found == bindings_.end() ? nullptr : &*found;
}

bool Listeners::overlaps(const SocketAddress& address) const {
  return std::any_of(groups_.begin(), groups_.end(), [&](const Group& group) {
    return group.address.covers(address) || address.covers(group.address);
  });
}

void Listeners::Group::describe(Record& record) {
  struct Socket {
    SharedFd fd;
    void describe(Record& part) { part.field("fd", fd); }
  };
  std::vector<Socket> saved(sockets.size());
  std::ranges::transform(sockets, saved.begin(), [](const SharedFd& fd) { return Socket{fd}; });
  record.field("address", address).flag("systemd", from_systemd).flag("dual stack", dual_stack);
  record.list("socket", saved);
  if (!record.is_reading()) return;
  for (const Socket& socket : saved) sockets.push_back(socket.fd);
  // A binary on trial has no socket, and must not remove the running server's file.
  if (address.is_unix() && !from_systemd && sockets.at(0)) {
    file = std::make_shared<OwnedPath>(address.path);
  }
}

}  // namespace baton::master
