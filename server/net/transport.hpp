#pragma once

#include <string_view>

#include "server/net/socket.hpp"
#include "server/protocol/session.hpp"
#include "server/tls/stream.hpp"

namespace baton::net {

/// Carries a session's bytes over a socket, plainly or through TLS.
class Transport : Pinned {
 public:
  struct Decoded {
    std::string_view bytes;  // They last until the next call on any transport.
    std::string_view error;  // Why nothing more can be read, if that is the client's fault.
  };

  virtual ~Transport() = default;

  virtual Decoded decode(std::string_view received) = 0;
  /// Null on a plain connection.
  virtual tls::Stream* tls() { return nullptr; }

  /// As in protocol::Handler.
  virtual std::size_t room(std::size_t wanted) = 0;
  virtual bool sends_in_place() const = 0;
  /// Sends one turn's share of the session's replies. `is_last` says that the socket closes next.
  virtual void send(protocol::Session& session, bool is_last) = 0;

  /// Bytes of its own that the socket has not taken.
  virtual std::size_t backlog() const { return 0; }
  virtual void flush() {}
  /// Ends our side, once all is flushed.
  virtual void shut_down() = 0;
  virtual std::size_t memory_size() const { return 0; }
};

}  // namespace baton::net
