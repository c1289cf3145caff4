#pragma once

#include <string>
#include <string_view>

// The encodings and signatures of ACME. A `key` is a P-256 key in PEM form. Each call throws if
// OpenSSL fails.
namespace baton::tls {

/// RFC 4648 §5, without padding.
std::string base64url(std::string_view bytes);
/// Takes padding and the standard alphabet too. Empty if the text is malformed.
std::string from_base64url(std::string text);

/// The public half of a key, in the one form that RFC 7638 allows.
std::string jwk_of(const std::string& key);
/// The JWK thumbprint (RFC 7638), by which an ACME account proves itself.
std::string thumbprint_of(const std::string& key);

// RFC 7518 §3.2 and §3.4.
std::string sign_hs256(const std::string& secret, std::string_view message);
std::string sign_es256(const std::string& key, std::string_view message);

}  // namespace baton::tls
