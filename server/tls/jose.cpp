#include "server/tls/jose.hpp"

#include <fmt/core.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "server/tls/certificate.hpp"

namespace baton::tls {
namespace {

constexpr std::size_t number_size = 32;  // Of a coordinate, and of each half of a signature.

void check(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL failed: " + take_error());
}

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* room_in(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

Owned<EVP_PKEY> read_account_key(const std::string& key) {
  return read_key({"the account key", {}, key});
}

std::string sha256(std::string_view message) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(bytes_of(message), message.size(), room_in(digest));
  return digest;
}

}  // namespace

std::string base64url(std::string_view bytes) {
  std::string text(bytes.size() * 2 + 4, '\0');
  text.resize(static_cast<std::size_t>(
      EVP_EncodeBlock(room_in(text), bytes_of(bytes), static_cast<int>(bytes.size()))));
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text.substr(0, text.find('='));
}

std::string from_base64url(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  std::erase(text, '=');
  const std::size_t size = text.size() * 3 / 4;
  text.resize((text.size() + 3) / 4 * 4, '=');
  std::string bytes(text.size(), '\0');
  if (EVP_DecodeBlock(room_in(bytes), bytes_of(text), static_cast<int>(text.size())) < 0) return {};
  return bytes.substr(0, size);
}

std::string jwk_of(const std::string& key) {
  std::string point(1 + 2 * number_size, '\0');  // A format byte, x and y.
  std::size_t size = 0;
  check(EVP_PKEY_get_octet_string_param(read_account_key(key).get(),
                                        OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, room_in(point),
                                        point.size(), &size) == 1 &&
        size == point.size());
  return fmt::format(R"({{"crv":"P-256","kty":"EC","x":"{}","y":"{}"}})",
                     base64url(point.substr(1, number_size)),
                     base64url(point.substr(1 + number_size)));
}

std::string thumbprint_of(const std::string& key) {
  return base64url(sha256(jwk_of(key)));
}

std::string sign_hs256(const std::string& secret, std::string_view message) {
  std::string mac(SHA256_DIGEST_LENGTH, '\0');
  check(HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), bytes_of(message),
             message.size(), room_in(mac), nullptr) != nullptr);
  return mac;
}

std::string sign_es256(const std::string& key, std::string_view message) {
  const Owned<EVP_PKEY> pair = read_account_key(key);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> signer(EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free);
  std::array<unsigned char, 3 * number_size> der{};
  std::size_t size = der.size();
  check(signer &&
        EVP_DigestSignInit(signer.get(), nullptr, EVP_sha256(), nullptr, pair.get()) == 1 &&
        EVP_DigestSign(signer.get(), der.data(), &size, bytes_of(message), message.size()) == 1);
  // OpenSSL gives the two numbers in DER, and a JWS has them side by side.
  const unsigned char* start = der.data();
  const std::unique_ptr<ECDSA_SIG, decltype(&ECDSA_SIG_free)> numbers(
      d2i_ECDSA_SIG(nullptr, &start, static_cast<long>(size)), ECDSA_SIG_free);
  std::string signature(2 * number_size, '\0');
  unsigned char* out = room_in(signature);
  check(numbers && BN_bn2binpad(ECDSA_SIG_get0_r(numbers.get()), out, number_size) > 0 &&
        BN_bn2binpad(ECDSA_SIG_get0_s(numbers.get()), out + number_size, number_size) > 0);
  return signature;
}

}  // namespace baton::tls
