#pragma once

#include "server/net/send_depth.hpp"
#include "server/net/transport.hpp"

namespace baton::net {

/// Sends bodies from where they are: from the cache with sendmsg, and from files with sendfile.
class PlainTransport final : public Transport {
 public:
  /// All of these must outlive this.
  PlainTransport(Socket& socket, EventLoop& loop, DeepQueues& deep_queues)
      : socket_(socket), loop_(loop), depth_(deep_queues) {}

  Decoded decode(std::string_view received) override { return {received}; }
  std::size_t room(std::size_t wanted) override { return socket_.room(wanted); }
  bool sends_in_place() const override { return true; }
  void send(protocol::Session& session, bool is_last) override;
  void shut_down() override { socket_.shut_down(); }

 private:
  void send_queued(OutputQueue& output, bool more);
  std::size_t send_slice(protocol::Body& body, std::uint64_t available);

  Socket& socket_;
  EventLoop& loop_;
  SendDepth depth_;
};

}  // namespace baton::net
