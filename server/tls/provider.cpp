#include "server/tls/provider.hpp"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>

#include <array>
#include <stdexcept>

#include "server/tls/hkdf.hpp"

namespace baton::tls {
namespace {

/// libssl passes every parameter with each call, so a derivation has no state.
struct Derivation {
  int mode = EVP_KDF_HKDF_MODE_EXTRACT_AND_EXPAND;
  std::string_view digest, key, salt, prefix, label, data;

  /// Returns false for a parameter that is not understood.
  bool read(const OSSL_PARAM& parameter) {
    const std::string_view name = parameter.key;
    if (name == OSSL_KDF_PARAM_MODE) return OSSL_PARAM_get_int(&parameter, &mode) == 1;
    std::string_view* const member = name == OSSL_KDF_PARAM_DIGEST   ? &digest
                                     : name == OSSL_KDF_PARAM_KEY    ? &key
                                     : name == OSSL_KDF_PARAM_SALT   ? &salt
                                     : name == OSSL_KDF_PARAM_PREFIX ? &prefix
                                     : name == OSSL_KDF_PARAM_LABEL  ? &label
                                     : name == OSSL_KDF_PARAM_DATA   ? &data
                                                                     : nullptr;
    if (member != nullptr)
      *member = {static_cast<const char*>(parameter.data), parameter.data_size};
    return member != nullptr;
  }

  /// One stage of the key schedule, where `salt` is the secret of the stage before. A missing
  /// secret counts as zeros (RFC 8446 §7.1).
  void extract(const Hkdf& hkdf, std::span<char> out) const {
    static constexpr std::array<char, EVP_MAX_MD_SIZE> zeros{};
    std::array<char, EVP_MAX_MD_SIZE> derived{};
    const std::size_t size = hkdf.hash_size();
    if (!salt.empty()) hkdf.expand(salt, label, hkdf.hash_of_nothing(), {derived.data(), size});
    hkdf.hmac({derived.data(), size}, key.empty() ? std::string_view(zeros.data(), size) : key,
              out);
    OPENSSL_cleanse(derived.data(), size);
  }
};

/// No exception may pass through OpenSSL's frames.
int derive(void* /*state*/, char* out, std::size_t size, const OSSL_PARAM* parameters) try {
  Derivation derivation;
  for (; parameters != nullptr && parameters->key != nullptr; ++parameters) {
    if (!derivation.read(*parameters)) return 0;
  }
  if (derivation.prefix != Hkdf::label_prefix) return 0;
  const Hkdf& hkdf = Hkdf::of(derivation.digest);
  switch (derivation.mode) {
    case EVP_KDF_HKDF_MODE_EXTRACT_ONLY:
      derivation.extract(hkdf, {out, size});
      return 1;
    case EVP_KDF_HKDF_MODE_EXPAND_ONLY:
      hkdf.expand(derivation.key, derivation.label, derivation.data, {out, size});
      return 1;
    default:
      return 0;
  }
} catch (const std::exception&) {
  return 0;
}

template <class Function>
OSSL_DISPATCH entry(int id, Function* function) {
  return {id, reinterpret_cast<void (*)()>(function)};
}

const OSSL_ALGORITHM* list_algorithms(void* /*provider*/, int operation, int* forbids_caching) {
  static const std::array functions{
      entry(
          OSSL_FUNC_KDF_NEWCTX, +[](void* provider) { return provider; }),
      entry(
          OSSL_FUNC_KDF_FREECTX, +[](void*) {}),
      entry(OSSL_FUNC_KDF_DERIVE, derive), OSSL_DISPATCH{}};
  static const std::array algorithms{
      OSSL_ALGORITHM{OSSL_KDF_NAME_TLS1_3_KDF, "provider=baton,baton.kdf=yes", functions.data()},
      OSSL_ALGORITHM{}};
  *forbids_caching = 0;
  return operation == OSSL_OP_KDF ? algorithms.data() : nullptr;
}

int start_provider(const OSSL_CORE_HANDLE* handle, const OSSL_DISPATCH* /*in*/,
                   const OSSL_DISPATCH** out, void** provider) {
  static const std::array functions{entry(OSSL_FUNC_PROVIDER_QUERY_OPERATION, list_algorithms),
                                    OSSL_DISPATCH{}};
  *out = functions.data();
  *provider = const_cast<OSSL_CORE_HANDLE*>(handle);  // Any pointer but null will do.
  return 1;
}

}  // namespace

const char* load_provider() {
  constexpr int keep_default_provider = 1;
  static const OSSL_PROVIDER* const loaded =
      OSSL_PROVIDER_add_builtin(nullptr, "baton", start_provider) == 1
          ? OSSL_PROVIDER_try_load(nullptr, "baton", keep_default_provider)
          : nullptr;
  if (loaded == nullptr) throw std::runtime_error("cannot set up TLS: " + take_error());
  // A clause about `provider` would replace that of the system, for every algorithm.
  return "?baton.kdf=yes";
}

}  // namespace baton::tls
