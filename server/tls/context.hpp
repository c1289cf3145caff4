#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/pinned.hpp"
#include "server/tls/certificate.hpp"
#include "server/tls/ticket_keys.hpp"

namespace baton::tls {

/// The TLS settings and certificates of one config. The master makes it before it forks, so the
/// workers never open a key file.
class Context : Pinned {
 public:
  /// Null if no site uses TLS. Throws ConfigError. `tickets` must outlive the result.
  static std::shared_ptr<const Context> make(const config::Config& config,
                                             const TicketKeys& tickets);

  Context(const config::Config& config, const TicketKeys& tickets);

  SSL_CTX* native() const { return native_.get(); }
  /// Null for a site without TLS.
  const Certificate* certificate_of(std::size_t site_number) const {
    return by_site_.at(site_number).get();
  }
  /// What will make browsers refuse a site, but is no reason to take the other sites down.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void load_certificates(const config::Config& config);
  void check(const config::Site& site, const Certificate& certificate);

  Owned<SSL_CTX> native_;
  std::vector<std::shared_ptr<const Certificate>> by_site_;
  std::vector<std::string> warnings_;
};

}  // namespace baton::tls
