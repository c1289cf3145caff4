#include "server/tls/hkdf.hpp"

#include <openssl/core_names.h>

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

namespace baton::tls {
namespace {

void require_for_key(bool has_worked) {
  if (!has_worked) throw std::runtime_error("cannot derive a key: " + take_error());
}

}  // namespace

Hkdf::Hkdf(const char* digest) : hash_of_nothing_(EVP_MAX_MD_SIZE, '\0') {
  static EVP_MAC* const algorithm = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  require_for_key(algorithm != nullptr);
  hmac_.reset(EVP_MAC_CTX_new(algorithm));
  const std::array parameters{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, const_cast<char*>(digest), 0),
      OSSL_PARAM_construct_end()};
  std::size_t size = 0;
  require_for_key(hmac_ && EVP_MAC_CTX_set_params(hmac_.get(), parameters.data()) == 1 &&
                  EVP_Q_digest(nullptr, digest, nullptr, "", 0,
                               reinterpret_cast<unsigned char*>(hash_of_nothing_.data()),
                               &size) == 1);
  hash_of_nothing_.resize(size);
}

const Hkdf& Hkdf::of(std::string_view digest) {
  static std::map<std::string, Hkdf, std::less<>> by_name;
  if (const auto found = by_name.find(digest); found != by_name.end()) return found->second;
  const std::string name(digest);
  return by_name.emplace(name, Hkdf(name.c_str())).first->second;
}

void Hkdf::hmac(std::string_view key, std::string_view text, std::span<char> out) const {
  // Given an empty key, OpenSSL would use that of the last call.
  if (key.empty()) throw std::invalid_argument("an HMAC needs a key");
  if (out.size() > hash_size()) throw std::length_error("a key is longer than its hash");
  std::array<unsigned char, EVP_MAX_MD_SIZE> code{};
  std::size_t size = 0;
  require_for_key(EVP_MAC_init(hmac_.get(), reinterpret_cast<const unsigned char*>(key.data()),
                               key.size(), nullptr) == 1 &&
                  EVP_MAC_update(hmac_.get(), reinterpret_cast<const unsigned char*>(text.data()),
                                 text.size()) == 1 &&
                  EVP_MAC_final(hmac_.get(), code.data(), &size, code.size()) == 1);
  std::copy_n(code.begin(), out.size(), out.begin());
  OPENSSL_cleanse(code.data(), size);
}

void Hkdf::expand(std::string_view secret, std::string_view label, std::string_view context,
                  std::span<char> out) const {
  const std::size_t label_size = label_prefix.size() + label.size();
  if (std::max(label_size, context.size()) > UINT8_MAX) throw std::length_error("label too long");
  static std::string info;
  info.assign({'\0', static_cast<char>(out.size()), static_cast<char>(label_size)});
  info.append(label_prefix).append(label) += static_cast<char>(context.size());
  // HKDF-Expand's first block is the HMAC of this and the number 1 (RFC 5869 §2.3).
  info.append(context) += '\1';
  hmac(secret, info, out);
}

}  // namespace baton::tls
