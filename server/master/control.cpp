#include "server/master/control.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "config/load.hpp"
#include "core/channel.hpp"
#include "core/resources.hpp"
#include "core/text.hpp"

namespace baton::master {
namespace {

constexpr std::string_view name_prefix = "baton/";

/// Two parts of a socket's name: one for the path as written, one for the file that it leads to.
/// Either finds the master, so another spelling works, and so does a link that was swapped since.
std::pair<std::string, std::string> name_parts(const std::string& config_path) {
  const std::string written = config::absolute_path(config_path);

  return {fmt::format("/w{:016x}/", StringHash()(written)),
          fmt::format("/r{:016x}/", StringHash()(resolve_links(written)))};
}

UniqueFd control_socket() {
  return UniqueFd(checked(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                          "cannot create the control socket"));
}

ucred peer_of(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

void send_reply(int socket, const ControlReply& reply) {
  send_packet(socket,
              fmt::format("{}{}", reply.ok ? '+' : '-', reply.text.substr(0, max_packet_size - 1)));
}

std::set<std::string> find_socket_names(const std::string& config_path) {
  const auto [written, resolved] = name_parts(config_path);
  const std::string table = read_file("/proc/net/unix", SIZE_MAX - 1);
  std::set<std::string> names;
  for (std::string_view rest = table; !rest.empty();) {
    std::string_view name = take_until(rest, '\n');
    take_until(name, '@');
    if (name.starts_with(name_prefix) &&
        (name.find(written) != name.npos || name.find(resolved) != name.npos)) {
      names.emplace(name);
    }
  }
  return names;
}

UniqueFd connect_to(const std::string& name) {
  UniqueFd socket = control_socket();
  NativeAddress address = SocketAddress{.path = '\0' + name}.to_native();
  if (::connect(socket.get(), address.get(), address.size) != 0) socket.reset();
  return socket;
}

/// A negative `timeout_ms` is no limit.
bool wait_until_readable(int fd, int timeout_ms = -1) {
  pollfd readable{.fd = fd, .events = POLLIN};
  int count = 0;
  while ((count = ::poll(&readable, 1, timeout_ms)) < 0 && errno == EINTR) continue;
  return count > 0;
}

ControlReply ask(const UniqueFd& socket, std::string_view verb) {
  Packet packet;
  // An action takes as long as it takes, but scripts ask first whether there is a master to act.
  const bool is_question = verb == verbs::status || verb == verbs::is_serving;
  if (send_packet(socket.get(), verb) == Transfer::done &&
      !wait_until_readable(socket.get(), is_question ? 10'000 : -1)) {
    return {false, "the master did not answer within 10 s"};
  }
  if (receive_packet(socket.get(), packet) != Transfer::done) {
    return {false, "the master exited before it answered"};
  }
  return {packet.bytes.front() == '+', packet.bytes.substr(1)};
}

std::string find_master(const std::string& config_path) {
  std::vector<std::string> own;
  std::vector<std::string> foreign;
  for (const std::string& name : find_socket_names(config_path)) {
    if (const UniqueFd socket = connect_to(name)) {
      (peer_of(socket.get()).uid == ::geteuid() ? own : foreign).push_back(name);
    }
  }
  if (own.empty() && foreign.empty()) {
    throw std::runtime_error(fmt::format("baton is not running with the config {}", config_path));
  }
  if (own.empty() && ::geteuid() != 0) {
    throw std::runtime_error("permission denied: only the master's user and root may use -s");
  }
  std::vector<std::string>& names = own.empty() ? foreign : own;
  const std::size_t count = names.size();
  if (count > 1) {
    std::erase_if(names, [](auto& name) { return !ask(connect_to(name), verbs::is_serving).ok; });
  }
  if (names.size() == 1) return names.front();
  throw std::runtime_error(
      fmt::format("{} masters run with the config {}; signal one by its PID", count, config_path));
}

}  // namespace

ControlReply send_command(const std::string& config_path, std::string_view verb) {
  const UniqueFd socket = connect_to(find_master(config_path));
  const UniqueFd process(static_cast<int>(::syscall(SYS_pidfd_open, peer_of(socket.get()).pid, 0)));
  ControlReply reply = ask(socket, verb);
  if (reply.ok && process && (verb == verbs::quit || verb == verbs::stop))
    wait_until_readable(process.get());
  return reply;
}

ControlServer::ControlServer(EventLoop& loop, OnCommand on_command)
    : loop_(loop),
      on_command_(std::move(on_command)),
      resume_(loop.timers(), [this] { watch_listener(); }) {}

void ControlServer::listen(const std::string& config_path) {
  const auto [written, resolved] = name_parts(config_path);
  const std::string name =
      fmt::format("{}{}{}{:016x}", name_prefix, written, resolved, random_number());
  NativeAddress address = SocketAddress{.path = '\0' + name}.to_native();
  listener_ = control_socket();
  checked(::bind(listener_.get(), address.get(), address.size), "cannot bind the control socket");
  checked(::listen(listener_.get(), SOMAXCONN), "cannot listen on the control socket");
  watch_listener();
}

void ControlServer::watch_listener() {
  watch_.emplace(loop_, listener_.get(), [this] { accept(); });
}

void ControlServer::accept() {
  UniqueFd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket) {
    watch_.reset();  // Out of descriptors, most likely; watching on would spin.
    return resume_.start(100ms);
  }
  const uid_t user = peer_of(socket.get()).uid;
  if (user == 0 || user == ::geteuid()) {
    return watch(clients_.insert(clients_.end(), {std::move(socket)}));
  }
  send_reply(socket.get(), {false, "permission denied"});
}

void ControlServer::watch(std::list<Client>::iterator client) {
  client->watch =
      std::make_unique<Watch>(loop_, client->socket.get(), [this, client] { read(client); });
}

void ControlServer::read(std::list<Client>::iterator client) {
  Packet packet;
  const Transfer result = receive_packet(client->socket.get(), packet);
  if (result == Transfer::closed) {
    clients_.erase(client);
  } else if (result == Transfer::done && client->waits_for.empty()) {
    client->waits_for = packet.bytes;
    on_command_(packet.bytes);
  }
}

void ControlServer::answer(std::string_view name, const ControlReply& reply) {
  clients_.remove_if([&](const Client& client) {
    if (client.waits_for == name) send_reply(client.socket.get(), reply);
    return client.waits_for == name;
  });
}

void ControlServer::rename(std::string_view name, std::string_view new_name) {
  for (Client& client : clients_) {
    if (client.waits_for == name) client.waits_for = new_name;
  }
}

void ControlServer::describe(Record& record) {
  record.field("listener", listener_).list("client", clients_);
  if (!record.is_reading() || !listener_) return;
  watch_listener();
  for (auto client = clients_.begin(); client != clients_.end(); ++client) watch(client);
}

}  // namespace baton::master
