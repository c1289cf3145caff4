#pragma once

#include <openssl/evp.h>

#include <span>
#include <string>
#include <string_view>

#include "server/quic/library.hpp"
#include "server/tls/hkdf.hpp"

// The keys of packets, and their encryption (RFC 9001 §5). A failure of OpenSSL throws.
namespace baton::quic {

constexpr std::size_t tag_size = 16;

using Cipher = tls::Owned<EVP_CIPHER_CTX>;

/// The algorithms of one cipher suite, each fetched once.
class Suite {
 public:
  /// `id` must be that of a suite that tls::Context allows for TLS 1.3.
  static const Suite& of(std::uint16_t id);
  /// AES-128-GCM with SHA-256, which protects the first packets.
  static const Suite& initial() { return of(0x1301); }

  std::string hmac(std::string_view key, std::string_view text) const;
  /// HKDF-Expand-Label with no context (RFC 8446 §7.1), for no more bytes than a hash has.
  std::string expand(std::string_view secret, std::string_view label, std::size_t size) const;
  /// The AEAD with the key that `label` derives from `secret`.
  Cipher aead_for(std::string_view secret, std::string_view label) const;
  Cipher aead_with(std::string_view key) const;
  Cipher mask_for(std::string_view secret) const;
  /// The form in which ngtcp2 hands it back to the callbacks.
  ngtcp2_crypto_ctx native() const;
  bool is_chacha() const { return is_chacha_; }

 private:
  Suite(const char* aead, const char* mask, const char* digest);

  const EVP_CIPHER* aead_;
  const EVP_CIPHER* mask_;
  const tls::Hkdf& hkdf_;
  bool is_chacha_;
};

/// Writes the ciphertext and then the tag to `out`. Returns false if OpenSSL fails.
bool seal(EVP_CIPHER_CTX* aead, const std::uint8_t* nonce, std::string_view header,
          std::string_view plain, std::uint8_t* out);

/// Gives a connection its keys for the packets that the client has sent to `id` (§5.2).
void install_initial_keys(ngtcp2_conn* connection, std::string_view id);
/// The same for one direction at a later level.
void install_keys(ngtcp2_conn* connection, const Suite& suite, Level level, bool is_for_sending,
                  std::string_view secret);

/// The callbacks that need nothing but keys.
ngtcp2_callbacks protection_callbacks();
/// How many packets of any connection have passed their check, and so came from its client.
std::uint64_t authentic_packet_count();

void fill_randomly(std::span<std::uint8_t> bytes);

}  // namespace baton::quic
