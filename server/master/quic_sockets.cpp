#include "server/master/quic_sockets.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/filter.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "core/log.hpp"
#include "core/resources.hpp"
#include "server/master/fd_store.hpp"
#include "server/master/sockets.hpp"
#include "server/quic/peers.hpp"

namespace baton::master {
namespace {

std::vector<SocketAddress> http3_addresses(const config::Config& config,
                                           const std::vector<ipc::Binding>& bindings) {
  std::vector<SocketAddress> addresses;
  for (const ipc::Binding& binding : bindings) {
    if (binding.purpose != config::Purpose::https || binding.bound.is_unix()) continue;
    const auto wants_it = [&](const config::Site& site) {
      return site.has_http3_at(binding.configured);
    };
    if (std::ranges::any_of(config.sites, wants_it)) addresses.push_back(binding.bound);
  }
  return addresses;
}

/// 0 if the lane is free.
pid_t owner_of(const SharedFd& socket) {
  const pid_t pid = ::fcntl(socket->get(), F_GETOWN);
  // Before Linux 5.12, the kernel still names an owner that has exited.
  return pid > 0 && (::kill(pid, 0) == 0 || errno == EPERM) ? pid : 0;
}

/// Classic BPF, which needs no privilege. It gets a datagram, and returns a lane.
std::vector<sock_filter> steering_program(const std::vector<std::uint32_t>& occupied,
                                          const std::vector<std::uint32_t>& serving) {
  // Load the first four bytes of the destination's ID, from a long or a short header (RFC 8999 §5).
  std::vector<sock_filter> program{
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 0x80, 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 6), BPF_STMT(BPF_JMP | BPF_JA, 1),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 1),
  };
  const auto return_if = [&](std::uint32_t value, std::uint32_t lane) {
    program.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1));
    program.push_back(BPF_STMT(BPF_RET | BPF_K, lane));
  };
  for (const std::uint32_t lane : occupied) return_if(quic::id_prefix(lane), lane);
  // Any other ID is a new client's, which is random, or that of a worker that has gone.
  program.push_back(
      BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, static_cast<std::uint32_t>(serving.size())));
  for (std::uint32_t i = 1; i < serving.size(); ++i) return_if(i, serving[i]);
  program.push_back(BPF_STMT(BPF_RET | BPF_K, serving.front()));
  return program;
}

void attach(int socket, std::vector<sock_filter> program) {
  const sock_fprog native{static_cast<unsigned short>(program.size()), program.data()};
  if (::setsockopt(socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &native, sizeof native) != 0) {
    log::error("cannot steer the packets of HTTP/3: {}; raise net.core.optmem_max",
               error_text(errno));
  }
}

}  // namespace

std::string QuicSockets::Group::store_name(std::size_t lane) const {
  std::string name = fmt::format("{}{}-{}", fd_store::quic_prefix, lane, address.text());
  std::ranges::replace(name, ':', '.');  // systemd separates names by colons.
  return name;
}

void QuicSockets::inherit(std::map<std::string, UniqueFd> stored) {
  for (const auto& [name, socket] : stored) {
    if (!socket || find(local_address(socket.get()))) continue;
    Group& group =
        *groups_.emplace_back(std::make_shared<Group>(Group{local_address(socket.get())}));
    for (; stored.contains(group.store_name(group.stored_count)); ++group.stored_count) {
      group.sockets.push_back(share(std::move(stored.at(group.store_name(group.stored_count)))));
    }
  }
}

QuicSockets QuicSockets::plan(const config::Config& config,
                              const std::vector<ipc::Binding>& bindings) const {
  const std::vector<SocketAddress> wanted = http3_addresses(config, bindings);
  QuicSockets next;
  for (const SocketAddress& address : wanted) {
    const auto covers_it = [&](const SocketAddress& other) {
      return other != address && other.covers(address);
    };
    if (std::ranges::any_of(wanted, covers_it)) continue;
    const std::shared_ptr<Group> kept = find(address);
    kept ? next.groups_.push_back(kept) : next.waiting_.push_back(address);
  }
  next.bind_waiting();
  next.key_ = !key_.empty() || wanted.empty()
                  ? key_
                  : fmt::format("{:016x}{:016x}", random_number(), random_number());
  return next;
}

bool QuicSockets::bind_waiting() {
  return std::erase_if(waiting_, [&](const SocketAddress& address) {
           if (!is_free_for_udp(address)) return false;
           groups_.push_back(
               std::make_shared<Group>(Group{address, {share(bind_udp_socket(address))}}));
           return true;
         }) > 0;
}

void QuicSockets::reset_peers(EventLoop& loop, const SharedMemory& peers) const try {
  quic::Tokens tokens;
  tokens.use(key_);
  for (const auto& group : groups_) {
    std::vector<UniqueFd> any_lane;
    any_lane.push_back(duplicate(group->sockets.front()->get()));
    quic::Socket socket(loop, std::move(any_lane));
    if (peers) quic::reset_peers(peers, socket, tokens);
  }
} catch (const std::runtime_error& error) {
  log::error("cannot tell the clients of HTTP/3 that their worker has died: {}", error.what());
}

std::shared_ptr<QuicSockets::Group> QuicSockets::find(const SocketAddress& address) const {
  const auto found =
      std::ranges::find_if(groups_, [&](const auto& group) { return group->address == address; });
  return found == groups_.end() ? nullptr : *found;
}

void QuicSockets::forget_all_but(const QuicSockets& next) const {
  for (const auto& group : groups_) {
    if (next.find(group->address)) continue;
    for (std::size_t lane = 0; lane < group->sockets.size(); ++lane)
      fd_store::remove(group->store_name(lane));
  }
}

std::vector<SharedFd> QuicSockets::sockets_for(pid_t worker) const {
  std::vector<SharedFd> result;
  for (const auto& group : groups_) {
    std::vector<SharedFd>& sockets = group->sockets;
    auto own = std::ranges::find(sockets, worker, owner_of);
    if (own == sockets.end()) own = std::ranges::find(sockets, 0, owner_of);
    if (own == sockets.end()) own = sockets.insert(own, share(bind_udp_socket(group->address)));
    checked(::fcntl((*own)->get(), F_SETOWN, worker), "cannot give a worker its UDP socket");
    result.insert(result.end(), sockets.begin(), own + 1);
  }
  return result;
}

void QuicSockets::hand_over(pid_t worker) const {
  for (const auto& group : groups_) {
    const auto own = std::ranges::find(group->sockets, ::getpid(), owner_of);
    if (own != group->sockets.end()) ::fcntl((*own)->get(), F_SETOWN, worker);
  }
}

void QuicSockets::steer(const std::set<pid_t>& serving) const {
  for (const auto& group : groups_) {
    std::vector<std::uint32_t> occupied_lanes;
    std::vector<std::uint32_t> serving_lanes;
    for (std::uint32_t lane = 0; lane < group->sockets.size(); ++lane) {
      const pid_t owner = owner_of(group->sockets[lane]);
      if (owner != 0) occupied_lanes.push_back(lane);
      if (serving.contains(owner)) serving_lanes.push_back(lane);
    }
    // With none, packets wait in the lane that the next worker will get.
    if (!serving_lanes.empty())
      attach(group->sockets.front()->get(), steering_program(occupied_lanes, serving_lanes));
    for (std::size_t& lane = group->stored_count; lane < group->sockets.size(); ++lane) {
      fd_store::add(group->store_name(lane), std::array{group->sockets[lane]->get()});
    }
  }
}

std::vector<std::string> QuicSockets::announcements() const {
  std::vector<std::string> lines;
  for (const auto& group : groups_) lines.push_back("HTTP/3 on UDP " + group->address.text());
  return lines;
}

}  // namespace baton::master
