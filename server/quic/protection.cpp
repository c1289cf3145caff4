#include "server/quic/protection.hpp"

#include <openssl/core_names.h>
#include <openssl/rand.h>

#include <array>
#include <stdexcept>

#include "core/invariant.hpp"
#include "server/quic/closure.hpp"

namespace baton::quic {
namespace {

constexpr std::size_t nonce_size = 12;

std::uint64_t authentic_packets = 0;

void require_of_openssl(bool has_worked) {
  if (!has_worked) throw std::runtime_error("cannot make a key for QUIC: " + tls::take_error());
}

Cipher keyed(const EVP_CIPHER* algorithm, std::string_view key) {
  Cipher cipher(EVP_CIPHER_CTX_new());
  require_of_openssl(
      cipher && EVP_EncryptInit_ex(cipher.get(), algorithm, nullptr, bytes_of(key), nullptr) == 1);
  return cipher;
}

template <class Context>
EVP_CIPHER_CTX* cipher_in(const Context* context) {
  return static_cast<EVP_CIPHER_CTX*>(context->native_handle);
}

/// The keys of one direction, which ngtcp2 owns once they are installed.
struct PacketKeys {
  PacketKeys(const Suite& suite, std::string_view secret)
      : aead(suite.aead_for(secret, "quic key")),
        mask(suite.mask_for(secret)),
        iv(suite.expand(secret, "quic iv", nonce_size)) {}

  void hand_over() {
    std::ignore = aead.release();
    std::ignore = mask.release();
  }

  Cipher aead;
  Cipher mask;
  std::string iv;
  ngtcp2_crypto_aead_ctx native_aead{aead.get()};
  ngtcp2_crypto_cipher_ctx native_mask{mask.get()};
};

int encrypt_packet(std::uint8_t* out, const ngtcp2_crypto_aead* /*aead*/,
                   const ngtcp2_crypto_aead_ctx* context, const std::uint8_t* plain,
                   std::size_t size, const std::uint8_t* nonce, std::size_t /*nonce_size*/,
                   const std::uint8_t* header, std::size_t header_size) {
  const bool is_sealed =
      seal(cipher_in(context), nonce, text_of(header, header_size), text_of(plain, size), out);
  return is_sealed ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

int decrypt_packet(std::uint8_t* out, const ngtcp2_crypto_aead* /*aead*/,
                   const ngtcp2_crypto_aead_ctx* context, const std::uint8_t* sealed,
                   std::size_t size, const std::uint8_t* nonce, std::size_t /*nonce_size*/,
                   const std::uint8_t* header, std::size_t header_size) {
  if (size < tag_size) return NGTCP2_ERR_DECRYPT;
  size -= tag_size;
  EVP_CIPHER_CTX* aead = cipher_in(context);
  const std::array tag{
      OSSL_PARAM_construct_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG,
                                        const_cast<std::uint8_t*>(sealed + size), tag_size),
      OSSL_PARAM_construct_end()};
  int count = 0;
  const bool is_authentic =
      EVP_DecryptInit_ex2(aead, nullptr, nullptr, nonce, tag.data()) == 1 &&
      EVP_DecryptUpdate(aead, nullptr, &count, header, static_cast<int>(header_size)) == 1 &&
      EVP_DecryptUpdate(aead, out, &count, sealed, static_cast<int>(size)) == 1 &&
      EVP_DecryptFinal_ex(aead, out + count, &count) == 1;
  authentic_packets += is_authentic ? 1 : 0;
  return is_authentic ? 0 : NGTCP2_ERR_DECRYPT;
}

/// §5.4.3 and §5.4.4.
int make_mask(std::uint8_t* out, const ngtcp2_crypto_cipher* algorithm,
              const ngtcp2_crypto_cipher_ctx* context, const std::uint8_t* sample) {
  static constexpr std::array<std::uint8_t, NGTCP2_HP_SAMPLELEN> zeros{};
  EVP_CIPHER_CTX* cipher = cipher_in(context);
  const bool is_chacha = static_cast<const Suite*>(algorithm->native_handle)->is_chacha();
  const bool is_made =
      (!is_chacha || EVP_EncryptInit_ex(cipher, nullptr, nullptr, nullptr, sample) == 1) &&
      EVP_Cipher(cipher, out, is_chacha ? zeros.data() : sample, zeros.size()) > 0;
  return is_made ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

/// §6.1.
Cipher next_key(const Suite& suite, std::string_view secret, std::uint8_t* next_secret,
                std::uint8_t* iv) {
  const std::string next = suite.expand(secret, "quic ku", secret.size());
  std::ranges::copy(next, next_secret);
  std::ranges::copy(suite.expand(next, "quic iv", nonce_size), iv);
  return suite.aead_for(next, "quic key");
}

int update_keys(ngtcp2_conn* connection, std::uint8_t* next_in, std::uint8_t* next_out,
                ngtcp2_crypto_aead_ctx* aead_in, std::uint8_t* iv_in,
                ngtcp2_crypto_aead_ctx* aead_out, std::uint8_t* iv_out,
                const std::uint8_t* secret_in, const std::uint8_t* secret_out, std::size_t size,
                void* /*owner*/) try {
  const auto& suite =
      *static_cast<const Suite*>(ngtcp2_conn_get_crypto_ctx(connection)->md.native_handle);
  Cipher in = next_key(suite, text_of(secret_in, size), next_in, iv_in);
  aead_out->native_handle = next_key(suite, text_of(secret_out, size), next_out, iv_out).release();
  aead_in->native_handle = in.release();
  return 0;
} catch (const std::exception&) {
  return NGTCP2_ERR_CALLBACK_FAILURE;
}

}  // namespace

Suite::Suite(const char* aead, const char* mask, const char* digest)
    : aead_(EVP_CIPHER_fetch(nullptr, aead, nullptr)),
      mask_(EVP_CIPHER_fetch(nullptr, mask, nullptr)),
      hkdf_(tls::Hkdf::of(digest)),
      is_chacha_(std::string_view(mask) == "ChaCha20") {
  require_of_openssl(aead_ != nullptr && mask_ != nullptr);
}

const Suite& Suite::of(std::uint16_t id) {
  // In the order of their numbers (RFC 8446 §B.4).
  static const std::array suites{Suite("AES-128-GCM", "AES-128-ECB", "SHA2-256"),
                                 Suite("AES-256-GCM", "AES-256-ECB", "SHA2-384"),
                                 Suite("ChaCha20-Poly1305", "ChaCha20", "SHA2-256")};
  return suites.at(id - 0x1301U);
}

std::string Suite::hmac(std::string_view key, std::string_view text) const {
  std::string code(hkdf_.hash_size(), '\0');
  hkdf_.hmac(key, text, code);
  return code;
}

std::string Suite::expand(std::string_view secret, std::string_view label, std::size_t size) const {
  std::string key(size, '\0');
  hkdf_.expand(secret, label, "", key);
  return key;
}

Cipher Suite::aead_for(std::string_view secret, std::string_view label) const {
  return aead_with(
      expand(secret, label, static_cast<std::size_t>(EVP_CIPHER_get_key_length(aead_))));
}

Cipher Suite::aead_with(std::string_view key) const {
  return keyed(aead_, key);
}

Cipher Suite::mask_for(std::string_view secret) const {
  return keyed(
      mask_, expand(secret, "quic hp", static_cast<std::size_t>(EVP_CIPHER_get_key_length(mask_))));
}

ngtcp2_crypto_ctx Suite::native() const {
  void* self = const_cast<Suite*>(this);
  // §6.6.
  return {.aead = {self, tag_size},
          .md = {self},
          .hp = {self},
          .max_encryption = is_chacha_ ? 1ULL << 62 : 1ULL << 23,
          .max_decryption_failure = is_chacha_ ? 1ULL << 36 : 1ULL << 52};
}

bool seal(EVP_CIPHER_CTX* aead, const std::uint8_t* nonce, std::string_view header,
          std::string_view plain, std::uint8_t* out) {
  std::array tag{
      OSSL_PARAM_construct_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, out + plain.size(), tag_size),
      OSSL_PARAM_construct_end()};
  int count = 0;
  return EVP_EncryptInit_ex2(aead, nullptr, nullptr, nonce, nullptr) == 1 &&
         EVP_EncryptUpdate(aead, nullptr, &count, bytes_of(header),
                           static_cast<int>(header.size())) == 1 &&
         EVP_EncryptUpdate(aead, out, &count, bytes_of(plain), static_cast<int>(plain.size())) ==
             1 &&
         EVP_EncryptFinal_ex(aead, out + count, &count) == 1 &&
         EVP_CIPHER_CTX_get_params(aead, tag.data()) == 1;
}

void install_initial_keys(ngtcp2_conn* connection, std::string_view id) {
  constexpr std::string_view salt =
      "\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a";
  const Suite& suite = Suite::initial();
  const ngtcp2_crypto_ctx native = suite.native();
  ngtcp2_conn_set_initial_crypto_ctx(connection, &native);
  const std::string secret = suite.hmac(salt, id);
  PacketKeys in(suite, suite.expand(secret, "client in", secret.size()));
  PacketKeys out(suite, suite.expand(secret, "server in", secret.size()));
  check(ngtcp2_conn_install_initial_key(connection, &in.native_aead, bytes_of(in.iv),
                                        &in.native_mask, &out.native_aead, bytes_of(out.iv),
                                        &out.native_mask, nonce_size));
  in.hand_over();
  out.hand_over();
}

void install_keys(ngtcp2_conn* connection, const Suite& suite, Level level, bool is_for_sending,
                  std::string_view secret) {
  const ngtcp2_crypto_ctx native = suite.native();
  ngtcp2_conn_set_crypto_ctx(connection, &native);
  PacketKeys keys(suite, secret);
  if (level == handshake_level) {
    const auto install = is_for_sending ? ngtcp2_conn_install_tx_handshake_key
                                        : ngtcp2_conn_install_rx_handshake_key;
    check(install(connection, &keys.native_aead, bytes_of(keys.iv), nonce_size, &keys.native_mask));
  } else {
    const auto install = is_for_sending ? ngtcp2_conn_install_tx_key : ngtcp2_conn_install_rx_key;
    check(install(connection, bytes_of(secret), secret.size(), &keys.native_aead, bytes_of(keys.iv),
                  nonce_size, &keys.native_mask));
  }
  keys.hand_over();
}

ngtcp2_callbacks protection_callbacks() {
  ngtcp2_callbacks callbacks{};
  callbacks.encrypt = encrypt_packet;
  callbacks.decrypt = decrypt_packet;
  callbacks.hp_mask = make_mask;
  callbacks.update_key = update_keys;
  const auto free_cipher = [](ngtcp2_conn*, auto* context, void*) {
    EVP_CIPHER_CTX_free(cipher_in(context));
  };
  callbacks.delete_crypto_aead_ctx = free_cipher;
  callbacks.delete_crypto_cipher_ctx = free_cipher;
  callbacks.rand = [](std::uint8_t* out, std::size_t size, const ngtcp2_rand_ctx*) {
    fill_randomly({out, size});
  };
  callbacks.get_path_challenge_data = [](ngtcp2_conn*, std::uint8_t* out, void*) {
    fill_randomly({out, NGTCP2_PATH_CHALLENGE_DATALEN});
    return 0;
  };
  return callbacks;
}

std::uint64_t authentic_packet_count() {
  return authentic_packets;
}

void fill_randomly(std::span<std::uint8_t> bytes) {
  invariant(RAND_bytes(bytes.data(), static_cast<int>(bytes.size())) == 1,
            "OpenSSL has random bytes");
}

}  // namespace baton::quic
