#pragma once

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <ctime>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/ipc/credential.hpp"

namespace baton::tls {

// At least 112 bits: RSA keys of 2,048 bits, and no SHA-1.
constexpr int security_level = 2;

/// Frees any of the OpenSSL objects that we own.
struct Free {
  void operator()(BIGNUM* number) const { BN_free(number); }
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_CIPHER_CTX* cipher) const { EVP_CIPHER_CTX_free(cipher); }
  void operator()(EVP_MAC_CTX* mac) const { EVP_MAC_CTX_free(mac); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(GENERAL_NAMES* names) const { GENERAL_NAMES_free(names); }
  void operator()(SSL* connection) const { SSL_free(connection); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(X509* certificate) const { X509_free(certificate); }
  void operator()(X509_EXTENSION* extension) const { X509_EXTENSION_free(extension); }
  void operator()(X509_STORE* store) const { X509_STORE_free(store); }
  void operator()(X509_STORE_CTX* context) const { X509_STORE_CTX_free(context); }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

/// A certificate chain and its private key.
class Certificate {
 public:
  struct Fault {
    std::size_t file;  // Its place among the credential's files.
    std::string message;
  };
  struct Parsed {
    std::shared_ptr<const Certificate> certificate;  // Null if there is a fault.
    std::vector<Fault> faults;
  };

  static Parsed parse(const ipc::Credential& pair);
  /// Only the first certificate, for its names and dates. It has none if `text` is malformed.
  static Certificate leaf_of(const std::string& text);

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

// The readers take PEM as people save it. They throw std::invalid_argument, naming the file.
std::vector<Owned<X509>> read_certificates(const ipc::Credential::File& file);
Owned<EVP_PKEY> read_key(const ipc::Credential::File& file);

/// What has been written to a memory BIO.
std::string contents_of(BIO* bio);

/// The cause of OpenSSL's last failure. Clears its errors.
std::string take_error();

}  // namespace baton::tls
