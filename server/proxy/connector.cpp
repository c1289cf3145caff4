#include "server/proxy/connector.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>
#include <map>

#include "core/address.hpp"
#include "core/channel.hpp"
#include "core/thread_pool.hpp"
#include "server/ipc/exec.hpp"

namespace baton::proxy {
namespace {

// A container may get another address at any time, and its old one may go to a stranger.
constexpr Duration max_age_of_addresses = 1s;
constexpr Duration patience_with_last_address = 10s;
constexpr Duration patience_with_other_addresses = 2s;
constexpr Duration pause_for_full_queue = 5ms;

/// Tries the addresses of a backend one after another.
class Attempt : Pinned {
 public:
  /// It gets a socket and its address, or else an errno value. It may destroy the attempt.
  using Done = std::function<void(UniqueFd, const SocketAddress&, int error)>;

  Attempt(EventLoop& loop, std::vector<SocketAddress> addresses)
      : loop_(loop),
        addresses_(std::move(addresses)),
        timer_(loop.timers(), [this] { connect(); }) {}

  void start(Done done) {
    done_ = std::move(done);
    open_socket();
  }

 private:
  void open_socket() {
    socket_.reset(
        ::socket(addresses_.front().family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket_) return conclude(errno);
    set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    deadline_ = loop_.now() + (addresses_.size() == 1 ? patience_with_last_address
                                                      : patience_with_other_addresses);
    connect();
  }

  /// Only a call that returns 0 marks the socket as connected. Without that mark, a worker could
  /// point it at any address after a reset, by sending with MSG_FASTOPEN.
  void connect() {
    NativeAddress address = addresses_.front().to_native();
    const int error = ::connect(socket_.get(), address.get(), address.size) == 0 ? 0 : errno;
    if (error != EINPROGRESS && error != EALREADY && error != EAGAIN) return conclude(error);
    if (loop_.now() >= deadline_) return conclude(ETIMEDOUT);
    // A Unix socket whose queue is full raises no event when it has room.
    if (error == EAGAIN) return timer_.start(pause_for_full_queue);
    if (!watch_)
      watch_.emplace(
          loop_, socket_.get(), [this] { connect(); }, EPOLLOUT);
    timer_.start_at(deadline_);
  }

  void conclude(int error) {
    watch_.reset();
    timer_.cancel();
    if (error == 0 || addresses_.size() == 1) {
      const Done done = std::move(done_);
      return done(error == 0 ? std::move(socket_) : UniqueFd(), addresses_.front(), error);
    }
    loop_.close_later(std::move(socket_));
    addresses_.erase(addresses_.begin());
    open_socket();
  }

  EventLoop& loop_;
  std::vector<SocketAddress> addresses_;
  UniqueFd socket_;
  std::optional<Watch> watch_;
  Timer timer_;
  TimePoint deadline_;
  Done done_;
};

class Connector : Pinned {
 public:
  Connector(UniqueFd channel, const std::vector<std::string>& backends)
      : channel_(std::move(channel)),
        watch_(loop_, channel_.get(), [this] { read_requests(); }),
        resolvers_(loop_, {backends.size()}) {
    for (const std::string& name : backends) destinations_[name].name = name;
  }

  void run() { loop_.run(); }

 private:
  struct Destination {
    std::string name;
    std::vector<SocketAddress> addresses;
    TimePoint resolved_at;
    SocketAddress last_good;
    std::size_t awaiting_resolution = 0;
  };

  void read_requests() {
    Transfer result{};
    for (Packet packet; (result = receive_packet(channel_.get(), packet)) == Transfer::done;
         packet = {}) {
      const auto found = destinations_.find(packet.bytes);
      if (found == destinations_.end()) {
        answer(packet.bytes, {}, "the config does not name it");
      } else if (Destination& to = found->second;
                 !to.addresses.empty() && loop_.now() - to.resolved_at < max_age_of_addresses) {
        connect(to);
      } else if (to.awaiting_resolution++ == 0) {
        resolve(to);
      }
    }
    if (result == Transfer::closed) loop_.stop();
  }

  void resolve(Destination& to) {
    const auto result = std::make_shared<std::pair<std::vector<SocketAddress>, std::string>>();
    const auto look_up = [result, name = to.name] {
      try {
        result->first = resolve_address(name);
      } catch (const std::exception& error) {
        result->second = error.what();
      }
    };
    resolvers_.submit(look_up, [this, &to, result] {
      to.addresses = std::move(result->first);
      to.resolved_at = loop_.now();
      for (; to.awaiting_resolution > 0; --to.awaiting_resolution) {
        to.addresses.empty() ? answer(to.name, {}, result->second) : connect(to);
      }
    });
  }

  void connect(Destination& to) {
    std::stable_partition(to.addresses.begin(), to.addresses.end(),
                          [&](const auto& each) { return each == to.last_good; });
    const auto attempt = attempts_.emplace(attempts_.end(), loop_, to.addresses);
    attempt->start([this, &to, attempt](UniqueFd socket, const SocketAddress& address, int error) {
      if (socket) to.last_good = address;
      answer(to.name, socket, socket ? "" : error_text(error));
      loop_.close_later(std::move(socket));
      attempts_.erase(attempt);
    });
  }

  /// It has nothing else to do until its worker reads, so it may wait for room.
  void answer(const std::string& name, const UniqueFd& socket, const std::string& cause) {
    const std::string text = name + '\n' + cause;
    const std::vector<int> fds(socket ? 1 : 0, socket.get());
    while (send_packet(channel_.get(), text, fds) == Transfer::try_later) {
      ::poll(nullptr, 0, 1);
    }
  }

  EventLoop loop_;
  UniqueFd channel_;
  Watch watch_;
  std::map<std::string, Destination> destinations_;
  std::list<Attempt> attempts_;
  ThreadPool resolvers_;  // One for each backend, so that a slow name delays no other.
};

}  // namespace

void serve_as_connector(UniqueFd channel, const std::vector<std::string>& backends) {
  Connector(std::move(channel), backends).run();
}

void run_if_connector() {
  UniqueFd file = ipc::take_state_file(connector_variable);
  if (!file) return;
  ::prctl(PR_SET_NAME, program_invocation_short_name);
  auto setup =
      Record::read<ConnectorSetup>(read_memory_file(file.get()), Record::Descriptors::inherited);
  file.reset();
  if (setup.user) become(*setup.user);
  checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "cannot set no_new_privs");
  drop_capabilities();
  serve_as_connector(std::move(setup.channel), setup.backends);
  ::_exit(0);
}

}  // namespace baton::proxy
