#pragma once

#include <openssl/types.h>

#include <ctime>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/ipc/credential.hpp"

namespace baton::tls {

/// Frees any of the OpenSSL objects that we own.
struct Free {
  void operator()(X509* certificate) const;
  void operator()(EVP_PKEY* key) const;
  void operator()(BIO* bio) const;
  void operator()(SSL* connection) const;
  void operator()(SSL_CTX* context) const;
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

/// A certificate chain and its private key.
class Certificate {
 public:
  struct Parsed {
    std::shared_ptr<const Certificate> certificate;  // Null if either file has a fault.
    std::string certificate_fault;
    std::string key_fault;
  };

  static Parsed parse(const ipc::Credential& pair);

  /// Makes `connection` present this certificate.
  bool install(SSL* connection) const;
  /// `name` is a host name or an IP address, as in a URL.
  bool covers(std::string_view name) const;
  /// The host names that it lists, as they are written.
  std::set<std::string, std::less<>> names() const;
  std::time_t not_before() const;
  std::time_t not_after() const;

 private:
  std::vector<Owned<X509>> chain_;  // The server's own comes first.
  Owned<EVP_PKEY> key_;
};

/// The cause of OpenSSL's last failure. Clears its errors.
std::string take_error();

}  // namespace baton::tls
