#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/clock.hpp"
#include "server/tls/certificate.hpp"

namespace baton::tls {

/// The CAs of a site's `client_ca`.
class Authorities {
 public:
  /// Throws std::invalid_argument if the file holds no whole certificates.
  explicit Authorities(const ipc::Credential::File& file);

  /// Makes the handshake ask for a certificate from one of these. It lets any answer through, so
  /// that the one check that counts is ClientCertificate's, made for each request's own site.
  void request_from(SSL* connection) const;
  /// Why they do not vouch for a client with this chain, or empty if they do.
  std::string_view check(const std::vector<Owned<X509>>& chain) const;

 private:
  std::vector<Owned<X509>> certificates_;
  Owned<X509_STORE> store_;
};

/// What a client has presented, and proved to hold the key of.
class ClientCertificate {
 public:
  /// Null if the client of `connection` presented none.
  static std::shared_ptr<ClientCertificate> of(SSL* connection);

  /// As in Authorities::check(). A verdict is kept for a minute, or until the CAs change.
  std::string_view check(const std::shared_ptr<const Authorities>& authorities, TimePoint now);
  /// As RFC 2253 writes it.
  const std::string& subject() const { return subject_; }

 private:
  std::vector<Owned<X509>> chain_;  // The client's own comes first.
  std::string subject_;
  std::shared_ptr<const Authorities> checked_by_;
  TimePoint checked_at_;
  std::string_view verdict_;
};

}  // namespace baton::tls
