#include "server/tls/context.hpp"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

#include <algorithm>

#include "server/tls/provider.hpp"
#include "server/tls/stream.hpp"

namespace baton::tls {
namespace {

// Forward secret and AEAD only.
constexpr const char* suites_1_3 =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
constexpr const char* suites_1_2 = "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20";
// OpenSSL's defaults without the finite-field groups, of which ffdhe8192 would let any client take
// over 100 ms of the event loop with one handshake. Version 3.5 brought ML-KEM and this syntax.
#if OPENSSL_VERSION_PREREQ(3, 5)
constexpr const char* groups = "?*X25519MLKEM768/?*X25519:?secp256r1/?X448:?secp384r1:?secp521r1";
#else
constexpr const char* groups = "X25519:P-256:X448:P-384:P-521";
#endif

int choose_protocol(SSL* /*connection*/, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offered, unsigned int offered_size, void* protocols) {
  const std::string& ours = *static_cast<const std::string*>(protocols);
  const int result =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                            reinterpret_cast<const unsigned char*>(ours.data()),
                            static_cast<unsigned>(ours.size()), offered, offered_size);
  // RFC 7301 §3.2.
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/// See SSL_CTX_set_tlsext_ticket_key_evp_cb(3).
int use_ticket_key(SSL* connection, unsigned char* name, unsigned char* iv, EVP_CIPHER_CTX* cipher,
                   EVP_MAC_CTX* mac, int sealing) {
  constexpr int failed = -1;
  constexpr int unknown_key = 0;
  constexpr int sealed = 1;
  constexpr int opened_and_renewed = 2;
  const auto& keys =
      *static_cast<const TicketKeys*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(connection)));
  const TicketKeys::Key* key = sealing != 0 ? &keys.newest() : keys.find(name);
  if (key == nullptr) return unknown_key;
  if (sealing != 0) {
    std::copy(key->name.begin(), key->name.end(), name);
    if (RAND_bytes(iv, EVP_MAX_IV_LENGTH) != 1) return failed;
  }
  std::string digest = "SHA256";
  const std::array parameters{
      OSSL_PARAM_construct_octet_string(
          OSSL_MAC_PARAM_KEY, const_cast<unsigned char*>(key->mac.data()), key->mac.size()),
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  if (EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), nullptr, key->cipher.data(), iv, sealing) != 1 ||
      EVP_MAC_CTX_set_params(mac, parameters.data()) != 1) {
    return failed;
  }
  return sealing != 0 ? sealed : opened_and_renewed;
}

Owned<SSL_CTX> make_native(const TicketKeys& tickets, std::string& protocols) {
  Owned<SSL_CTX> owner(SSL_CTX_new_ex(nullptr, load_provider(), TLS_server_method()));
  SSL_CTX* native = owner.get();
  if (native == nullptr || SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(native, suites_1_3) != 1 ||
      SSL_CTX_set_cipher_list(native, suites_1_2) != 1 ||
      SSL_CTX_set1_groups_list(native, groups) != 1) {
    throw std::runtime_error("cannot set up TLS: " + take_error());
  }
  SSL_CTX_set_security_level(native, security_level);
  SSL_CTX_set_options(
      native, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
  // An idle connection would otherwise hold 34 KiB of buffers.
  SSL_CTX_set_mode(native, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_alpn_select_cb(native, choose_protocol, &protocols);
  SSL_CTX_set_client_hello_cb(native, Stream::read_hello, nullptr);
  SSL_CTX_set_cert_cb(native, Stream::choose_certificate, nullptr);
  // A server acknowledges the name only if it has this callback, and only then keeps it in tickets.
  SSL_CTX_set_tlsext_servername_callback(
      native, +[](SSL*, int*, void*) { return SSL_TLSEXT_ERR_OK; });

  SSL_CTX_set_session_cache_mode(native, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_timeout(native, TicketKeys::ticket_lifetime.count());
  SSL_CTX_set_num_tickets(native, 1);
  SSL_CTX_set_app_data(native, const_cast<TicketKeys*>(&tickets));
  SSL_CTX_set_tlsext_ticket_key_evp_cb(native, use_ticket_key);
  SSL_CTX_set_session_ticket_cb(native, nullptr, Stream::judge_ticket, nullptr);
  // OpenSSL resumes no session without this, once a client has been asked for a certificate.
  SSL_CTX_set_session_id_context(native, reinterpret_cast<const unsigned char*>("baton"), 5);
  return owner;
}

}  // namespace

SSL_CTX* Context::native() {
  if (!native_) native_ = make_native(tickets_, protocols_);
  return native_.get();
}

std::string Context::why_unusable(const Certificate& certificate) {
  return certificate.install(Owned<SSL>(SSL_new(native())).get()) ? "" : take_error();
}

}  // namespace baton::tls
