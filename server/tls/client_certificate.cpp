#include "server/tls/client_certificate.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace baton::tls {
namespace {

constexpr Duration verdict_lifetime = 1min;

Owned<X509> share(X509* certificate) {
  X509_up_ref(certificate);
  return Owned<X509>(certificate);
}

}  // namespace

Authorities::Authorities(const ipc::Credential::File& file)
    : certificates_(read_certificates(file)), store_(X509_STORE_new()) {
  for (const Owned<X509>& each : certificates_) X509_STORE_add_cert(store_.get(), each.get());
  // The file may name an intermediate CA, and then means just that one.
  X509_STORE_set_flags(store_.get(), X509_V_FLAG_PARTIAL_CHAIN);
  X509_STORE_set_purpose(store_.get(), X509_PURPOSE_SSL_CLIENT);
  X509_VERIFY_PARAM_set_auth_level(X509_STORE_get0_param(store_.get()), security_level);
}

void Authorities::request_from(SSL* connection) const {
  SSL_set_verify(connection, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
  for (const Owned<X509>& each : certificates_) SSL_add_client_CA(connection, each.get());
}

std::string_view Authorities::check(const std::vector<Owned<X509>>& chain) const {
  const auto free_list = [](STACK_OF(X509) * list) { sk_X509_free(list); };
  const std::unique_ptr<STACK_OF(X509), decltype(free_list)> sent(sk_X509_new_null());
  for (const Owned<X509>& each : chain) sk_X509_push(sent.get(), each.get());
  const Owned<X509_STORE_CTX> context(X509_STORE_CTX_new());
  if (!context ||
      X509_STORE_CTX_init(context.get(), store_.get(), chain.front().get(), sent.get()) != 1) {
    return "client certificate cannot be checked";
  }
  const bool is_good = X509_verify_cert(context.get()) == 1;
  ERR_clear_error();
  if (is_good) return {};
  return X509_STORE_CTX_get_error(context.get()) == X509_V_ERR_CERT_HAS_EXPIRED
             ? "client certificate has expired"
             : "client certificate is not one that client_ca vouches for";
}

std::shared_ptr<ClientCertificate> ClientCertificate::of(SSL* connection) {
  X509* own = SSL_get0_peer_certificate(connection);
  if (own == nullptr) return nullptr;
  auto made = std::make_shared<ClientCertificate>();
  made->chain_.push_back(share(own));
  const STACK_OF(X509)* others = SSL_get_peer_cert_chain(connection);
  for (int i = 0; i < sk_X509_num(others); ++i) {
    made->chain_.push_back(share(sk_X509_value(others, i)));
  }
  const Owned<BIO> text(BIO_new(BIO_s_mem()));
  X509_NAME_print_ex(text.get(), X509_get_subject_name(own), 0,
                     XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
  made->subject_ = contents_of(text.get());
  return made;
}

std::string_view ClientCertificate::check(const std::shared_ptr<const Authorities>& authorities,
                                          TimePoint now) {
  if (authorities != checked_by_ || now - checked_at_ > verdict_lifetime) {
    verdict_ = authorities->check(chain_);
    checked_by_ = authorities;
    checked_at_ = now;
  }
  return verdict_;
}

}  // namespace baton::tls
