#pragma once

#include <functional>
#include <string>

#include "config/config.hpp"
#include "core/pinned.hpp"
#include "server/tls/certificate.hpp"
#include "server/tls/ticket_keys.hpp"

namespace baton::tls {

/// The TLS settings of a process. They do not depend on the config, so connections outlast reloads.
class Context : Pinned {
 public:
  /// Gives the certificate now in force for a site's files, or null.
  using FindCertificate = std::function<const Certificate*(const config::Tls&)>;

  /// `tickets` must outlive this.
  Context(const TicketKeys& tickets, FindCertificate find)
      : tickets_(tickets), find_(std::move(find)) {}

  /// OpenSSL is set up on first use, so a server without TLS pays nothing for it. Throws if that
  /// fails.
  SSL_CTX* native();
  const Certificate* certificate_of(const config::Site& site) const {
    return find_(site.tls.value());
  }
  /// Why OpenSSL would not present it, such as for a short key. Empty if it would.
  std::string why_unusable(const Certificate& certificate);

 private:
  const TicketKeys& tickets_;
  FindCertificate find_;
  Owned<SSL_CTX> native_;
};

}  // namespace baton::tls
