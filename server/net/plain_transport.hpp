#pragma once

#include "server/net/hot_bodies.hpp"
#include "server/net/send_depth.hpp"
#include "server/net/transport.hpp"

namespace baton::net {

/// What a worker's plain transports share.
struct PlainWorkspace {
  EventLoop& loop;
  HotBodies hot_bodies;
  DeepQueues deep_queues;
};

/// Sends bodies from where they are: from the cache with sendmsg, and from files with sendfile.
class PlainTransport final : public Transport {
 public:
  /// Both must outlive this.
  PlainTransport(Socket& socket, PlainWorkspace& workspace)
      : socket_(socket), workspace_(workspace), depth_(workspace.deep_queues) {}

  Decoded decode(std::string_view received) override { return {received}; }
  std::size_t room(std::size_t wanted) override { return socket_.room(wanted); }
  bool sends_in_place() const override { return true; }
  void send(protocol::Session& session, bool is_last) override;
  void shut_down() override { socket_.shut_down(); }

 private:
  void send_queued(OutputQueue& output, bool more);
  std::size_t send_runs(const OutputQueue& output, bool more);
  std::size_t send_slice(protocol::Body& body, std::uint64_t available);

  Socket& socket_;
  PlainWorkspace& workspace_;
  SendDepth depth_;
};

}  // namespace baton::net
