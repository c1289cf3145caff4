#include "tools/http3/tls_session.hpp"

#include <ngtcp2/ngtcp2_crypto_gnutls.h>

#include <vector>

namespace client {
namespace {

gnutls_datum_t datum_of(const std::string& text) {
  return {bytes_of(text), static_cast<unsigned>(text.size())};
}

}  // namespace

Target::Target(const Options& given) : options(given) {
  gnutls_certificate_credentials_t made = nullptr;
  check(gnutls_certificate_allocate_credentials(&made), "making credentials");
  credentials.reset(made);
  if (const char* file = options.identity.c_str(); *file != '\0') {
    check(gnutls_certificate_set_x509_key_file(made, file, file, GNUTLS_X509_FMT_PEM),
          "reading " + options.identity);
  }
  // RFC 9001 §8.4 forbids the compatibility mode.
  const std::string wanted =
      "NORMAL:%DISABLE_TLS13_COMPAT_MODE:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:-GROUP-ALL:" +
      options.algorithms;
  gnutls_priority_t parsed = nullptr;
  check(gnutls_priority_init(&parsed, wanted.c_str(), nullptr), "parsing " + options.algorithms);
  priorities.reset(parsed);
}

TlsSession::TlsSession(const Target& target) {
  const Options& options = target.options;
  gnutls_session_t tls = nullptr;
  // Without the last flag, GnuTLS withholds a certificate whose issuer the server has not named.
  check(gnutls_init(&tls, GNUTLS_CLIENT | GNUTLS_KEY_SHARE_TOP | GNUTLS_FORCE_CLIENT_CERT),
        "starting TLS");
  session_.reset(tls);
  check(ngtcp2_crypto_gnutls_configure_client_session(tls), "joining TLS to QUIC");
  check(gnutls_priority_set(tls, target.priorities.get()), "choosing algorithms");
  check(gnutls_credentials_set(tls, GNUTLS_CRD_CERTIFICATE, target.credentials.get()),
        "setting credentials");
  const gnutls_datum_t alpn = datum_of(options.alpn);
  check(gnutls_alpn_set_protocols(tls, &alpn, 1, GNUTLS_ALPN_MANDATORY), "setting ALPN");
  if (!options.name.empty()) {
    check(gnutls_server_name_set(tls, GNUTLS_NAME_DNS, options.name.data(), options.name.size()),
          "setting SNI");
  }
  if (!options.session.empty()) {
    std::vector<char> session(options.session.size());
    std::size_t size = session.size();
    const gnutls_datum_t hex = datum_of(options.session);
    check(gnutls_hex_decode(&hex, session.data(), &size), "decoding the session");
    check(gnutls_session_set_data(tls, session.data(), size), "setting the session");
  }
}

bool TlsSession::is_resumed() const {
  return gnutls_session_is_resumed(native()) != 0;
}

std::string_view TlsSession::certificate() const {
  unsigned count = 0;
  const gnutls_datum_t* chain = gnutls_certificate_get_peers(native(), &count);
  return count > 0 ? text_of(chain->data, chain->size) : "";
}

std::string TlsSession::saved() const {
  gnutls_datum_t data{};
  if (gnutls_session_get_data2(native(), &data) != 0) return {};
  const Owned<void> owner(data.data, gnutls_free);
  return std::string(text_of(data.data, data.size));
}

}  // namespace client
