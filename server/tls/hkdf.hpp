#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/tls/certificate.hpp"

namespace baton::tls {

/// The two steps from which TLS 1.3 and QUIC derive all their keys (RFC 8446 §7.1), with a hash
/// that is fetched once. Each step fills `out`, which may be no larger than a hash, or throws. All
/// connections share its state, so it is only for the loop's thread.
class Hkdf {
 public:
  /// `digest` is any of OpenSSL's names for the hash.
  static const Hkdf& of(std::string_view digest);

  /// This is also HKDF-Extract, with the salt as `key`.
  void hmac(std::string_view key, std::string_view text, std::span<char> out) const;
  /// HKDF-Expand-Label. `label` is without its prefix.
  void expand(std::string_view secret, std::string_view label, std::string_view context,
              std::span<char> out) const;

  std::string_view hash_of_nothing() const { return hash_of_nothing_; }
  std::size_t hash_size() const { return hash_of_nothing_.size(); }

  static constexpr std::string_view label_prefix = "tls13 ";

 private:
  explicit Hkdf(const char* digest);

  Owned<EVP_MAC_CTX> hmac_;
  std::string hash_of_nothing_;
};

}  // namespace baton::tls
