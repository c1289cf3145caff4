#pragma once

#include <string>
#include <vector>

// Makes keys and certificates, in PEM form. Each call throws if OpenSSL fails.
namespace baton::tls {

/// A P-256 key, as "EC PRIVATE KEY".
std::string make_key();

/// For `names`, which are host names and IP addresses. It lasts a year.
std::string make_self_signed(const std::vector<std::string>& names, const std::string& key);

/// The JWK thumbprint of a P-256 key (RFC 7638), by which an ACME account proves itself.
std::string thumbprint_of(const std::string& key);

}  // namespace baton::tls
