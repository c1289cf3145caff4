#include "server/tls/provider.hpp"

#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>

#include <map>
#include <optional>

#include "tests/unit/support.hpp"

namespace baton::tls {
namespace {

constexpr int extracting = EVP_KDF_HKDF_MODE_EXTRACT_ONLY;
constexpr int expanding = EVP_KDF_HKDF_MODE_EXPAND_ONLY;

struct KeyOrder {
  int mode = expanding;
  std::string digest = "SHA2-256";
  std::size_t size = 32;
  std::map<std::string, std::string> strings{
      {"prefix", "tls13 "}, {"label", "key"}, {"key", std::string(32, 'k')}};
};

/// Asks as libssl does, and checks that it is `provider` that answers.
std::optional<std::string> key_from(std::string_view provider, const char* query, KeyOrder order) {
  const std::unique_ptr<EVP_KDF, decltype(&EVP_KDF_free)> kdf(
      EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_TLS1_3_KDF, query), EVP_KDF_free);
  REQUIRE(OSSL_PROVIDER_get0_name(EVP_KDF_get0_provider(kdf.get())) == provider);
  const std::unique_ptr<EVP_KDF_CTX, decltype(&EVP_KDF_CTX_free)> context(
      EVP_KDF_CTX_new(kdf.get()), EVP_KDF_CTX_free);
  std::vector parameters{OSSL_PARAM_construct_int("mode", &order.mode),
                         OSSL_PARAM_construct_utf8_string("digest", order.digest.data(), 0)};
  for (auto& [name, value] : order.strings) {
    parameters.push_back(
        OSSL_PARAM_construct_octet_string(name.c_str(), value.data(), value.size()));
  }
  parameters.push_back(OSSL_PARAM_construct_end());
  std::string key(order.size, '\0');
  auto* out = reinterpret_cast<unsigned char*>(key.data());
  if (EVP_KDF_derive(context.get(), out, key.size(), parameters.data()) != 1) return std::nullopt;
  return key;
}

KeyOrder random_key_order(test::Random& random) {
  const auto bytes = [&](std::size_t count) {
    std::string text;
    while (text.size() < count) text += static_cast<char>(random.below(256));
    return text;
  };
  const std::size_t hash_size = random.below(2) == 0 ? 32 : 48;
  KeyOrder order{random.below(2) == 0 ? extracting : expanding,
                 random.pick(std::array{"SHA2-", "SHA", "sha-"}) + std::to_string(hash_size * 8),
                 hash_size,
                 {{"prefix", "tls13 "}, {"label", bytes(1 + random.below(249))}}};
  if (order.mode == expanding) {
    order.size = 1 + random.below(hash_size);
    order.strings["key"] = bytes(hash_size);
    if (random.below(2) == 0) order.strings["data"] = bytes(1 + random.below(255));
  } else {
    if (random.below(2) == 0) order.strings["key"] = bytes(1 + random.below(200));
    if (random.below(2) == 0) order.strings["salt"] = bytes(hash_size);
  }
  return order;
}

TEST_CASE("baton's key derivation gives the keys of OpenSSL's own") {
  test::Random random(8446);
  for (int round = 0; round < 2000; ++round) {
    const KeyOrder order = random_key_order(random);
    const std::optional<std::string> own = key_from("baton", load_provider(), order);
    REQUIRE(own.has_value());
    REQUIRE(own == key_from("default", "provider=default", order));
  }
}

TEST_CASE("a provider that the system demands is used in place of baton's") {
  const char* query = load_provider();
  REQUIRE(EVP_set_default_properties(nullptr, "provider=default") == 1);
  CHECK(key_from("default", query, {}).has_value());
  REQUIRE(EVP_set_default_properties(nullptr, nullptr) == 1);
}

TEST_CASE("a derivation that is not understood gives no key") {
  KeyOrder order;
  REQUIRE(key_from("baton", load_provider(), order).has_value());
  SUBCASE("another mode") {
    order.mode = EVP_KDF_HKDF_MODE_EXTRACT_AND_EXPAND;
  }
  SUBCASE("an unknown hash") {
    order.digest = "none";
  }
  SUBCASE("another prefix") {
    order.strings["prefix"] = "dtls13";
  }
  SUBCASE("another parameter") {
    order.strings["info"] = "x";
  }
  SUBCASE("no secret") {
    order.strings.erase("key");
  }
  SUBCASE("more than one block") {
    order.size = 33;
  }
  SUBCASE("a label that is too long") {
    order.strings["label"] = std::string(250, 'x');
  }
  SUBCASE("a context that is too long") {
    order.strings["data"] = std::string(256, 'x');
  }
  CHECK_FALSE(key_from("baton", load_provider(), order).has_value());
}

}  // namespace
}  // namespace baton::tls
