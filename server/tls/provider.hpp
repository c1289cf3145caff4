#pragma once

namespace baton::tls {

/// Gives OpenSSL a TLS13-KDF that is built on Hkdf. Its own looks a hash up by name and builds an
/// HMAC anew for each of a handshake's twenty keys. See provider-kdf(7) and EVP_KDF-TLS13_KDF(7).
///
/// Returns the property query that prefers it. What openssl.cnf demands, such as FIPS, still wins.
const char* load_provider();

}  // namespace baton::tls
