#pragma once

#include <array>
#include <string>

#include "server/net/transport.hpp"

namespace baton::net {

/// The most that one read takes from a socket.
constexpr std::size_t read_size = 16 * 1024;

/// Where a worker's TLS transports do their work, one at a time, so that an idle one has no buffer.
struct TlsWorkspace {
  std::array<char, read_size + 2 * tls::max_record_size> plain{};
  std::string wire;  // Records on their way to the socket.
};

/// Encrypts all that the session has queued, which is about what the socket takes.
class TlsTransport final : public Transport {
 public:
  /// All of these must outlive this.
  TlsTransport(Socket& socket, TlsWorkspace& workspace, tls::Context& context,
               const http::HostTable& hosts)
      : socket_(socket), workspace_(workspace), stream_(context, hosts) {}

  Decoded decode(std::string_view received) override;
  tls::Stream* tls() override { return &stream_; }
  std::size_t room(std::size_t wanted) override;
  bool sends_in_place() const override { return false; }
  void send(protocol::Session& session, bool is_last) override;
  std::size_t backlog() const override { return backlog_.size(); }
  void flush() override;
  void shut_down() override;
  std::size_t memory_size() const override;

 private:
  void encrypt_record(OutputQueue& output);
  void send_wire(std::string_view wire, bool more);

  Socket& socket_;
  TlsWorkspace& workspace_;
  tls::Stream stream_;
  std::string backlog_;  // Records that the socket has not taken.
  bool is_shutting_down_ = false;
};

}  // namespace baton::net
