#include "server/tls/keys.hpp"

#include <fmt/core.h>
#include <openssl/core_names.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <array>
#include <span>
#include <stdexcept>

#include "core/address.hpp"
#include "server/tls/certificate.hpp"
#include "server/tls/sha256.hpp"

namespace baton::tls {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL failed: " + take_error());
}

void add_extension(X509* certificate, int kind, const std::string& value) {
  const Owned<X509_EXTENSION> extension(X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str()));
  check(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
}

}  // namespace

std::string make_key() {
  const Owned<EVP_PKEY> key(EVP_EC_gen("P-256"));
  const Owned<BIO> text(BIO_new(BIO_s_mem()));
  check(key && PEM_write_bio_PrivateKey_traditional(text.get(), key.get(), nullptr, nullptr, 0,
                                                    nullptr, nullptr) == 1);
  return contents_of(text.get());
}

std::string make_self_signed(const std::vector<std::string>& names, const std::string& key) {
  constexpr long day = 24L * 60 * 60;
  const Owned<EVP_PKEY> pair = read_key({.text = key});
  const Owned<X509> owner(X509_new());
  X509* made = owner.get();
  // Firefox refuses two certificates with one issuer and serial number.
  const Owned<BIGNUM> serial(BN_new());
  check(made != nullptr && BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
        BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made)) != nullptr);
  X509_set_version(made, X509_VERSION_3);
  X509_gmtime_adj(X509_getm_notBefore(made), -day);
  X509_gmtime_adj(X509_getm_notAfter(made), 365 * day);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("baton self-signed"), -1, -1,
                             0);
  X509_set_issuer_name(made, X509_get_subject_name(made));
  std::string listed;
  for (const std::string& name : names) {
    listed += fmt::format("{}{}:{}", listed.empty() ? "" : ",",
                          IpAddress::parse(name) ? "IP" : "DNS", name);
  }
  add_extension(made, NID_subject_alt_name, listed);
  add_extension(made, NID_ext_key_usage, "serverAuth");
  const Owned<BIO> text(BIO_new(BIO_s_mem()));
  check(X509_set_pubkey(made, pair.get()) == 1 && X509_sign(made, pair.get(), EVP_sha256()) > 0 &&
        PEM_write_bio_X509(text.get(), made) == 1);
  return contents_of(text.get());
}

std::string thumbprint_of(const std::string& key) {
  constexpr std::size_t coordinate_size = 32;
  std::array<unsigned char, 1 + 2 * coordinate_size> point{};  // A format byte, x and y.
  std::size_t size = 0;
  check(EVP_PKEY_get_octet_string_param(read_key({"the account key", {}, key}).get(),
                                        OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, point.data(),
                                        point.size(), &size) == 1 &&
        size == point.size());
  const std::string members = fmt::format(R"({{"crv":"P-256","kty":"EC","x":"{}","y":"{}"}})",
                                          base64url(std::span(point).subspan(1, coordinate_size)),
                                          base64url(std::span(point).last(coordinate_size)));
  return base64url(sha256_of(members));
}

}  // namespace baton::tls
