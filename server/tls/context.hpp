#pragma once

#include <functional>
#include <string>

#include "config/config.hpp"
#include "core/pinned.hpp"
#include "core/wait.hpp"
#include "server/tls/client_certificate.hpp"
#include "server/tls/ticket_keys.hpp"

namespace baton::tls {

/// A handshake that needs its certificate.
struct Hello {
  std::string_view name;  // From SNI, or empty.
  bool offers_alpn = false;
  IpAddress client;
  Waker* waker = nullptr;
  Wait wait;  // While this is parked, so is the handshake.
  std::string_view refusal = "the site has no certificate yet";
};

/// The TLS settings of a process. They do not depend on the config, so connections outlast reloads.
class Context : Pinned {
 public:
  /// Each gives what is now in force for a site's files, or null if nothing usable is. The first
  /// may also park the handshake, and is then asked again.
  struct Credentials {
    std::function<const Certificate*(const config::Site&, Hello&)> certificate;
    std::function<std::shared_ptr<const Authorities>(const config::SecretFile&)> authorities;
  };

  /// `tickets` must outlive this.
  Context(const TicketKeys& tickets, Credentials credentials)
      : tickets_(tickets), credentials_(std::move(credentials)) {}

  /// OpenSSL is set up on first use, so a server without TLS pays nothing for it. Throws if that
  /// fails.
  SSL_CTX* native();
  /// Makes ALPN choose this protocol, and not one of HTTP over TCP.
  void offer_only(std::string_view protocol) {
    protocols_ = static_cast<char>(protocol.size()) + std::string(protocol);
  }
  const TicketKeys& tickets() const { return tickets_; }
  const Credentials& credentials() const { return credentials_; }
  /// Why OpenSSL would not present it, such as for a short key. Empty if it would.
  std::string why_unusable(const Certificate& certificate);

 private:
  const TicketKeys& tickets_;
  Credentials credentials_;
  std::string protocols_ = "\x02h2\x08http/1.1\x08http/1.0";  // In the wire format of ALPN.
  Owned<SSL_CTX> native_;
};

}  // namespace baton::tls
