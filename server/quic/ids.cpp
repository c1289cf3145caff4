#include "server/quic/ids.hpp"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include <cstring>

#include "server/quic/protection.hpp"

namespace baton::quic {
namespace {

constexpr std::size_t signature_size = NGTCP2_STATELESS_RESET_TOKENLEN;
constexpr Duration retry_lifetime = 10s;

}  // namespace

std::string make_id(std::size_t lane) {
  std::string id(id_size, '\0');
  const std::uint32_t prefix = htonl(id_prefix(lane));
  std::memcpy(id.data(), &prefix, sizeof prefix);
  fill_randomly({writable_bytes(id.data()) + sizeof prefix, id_size - sizeof prefix});
  return id;
}

std::string Tokens::sign(char purpose, const Address& address, std::string_view id,
                         std::string_view text) const {
  std::string message{purpose, static_cast<char>(id.size())};
  message.append(id).append(address.bytes()).append(text);
  return Suite::initial().hmac(key_, message).substr(0, signature_size);
}

std::string Tokens::for_reset(std::string_view id, const Address& local) const {
  return sign('s', local, id, {});
}

std::string Tokens::for_retry(std::string_view original_id, std::string_view next_id,
                              const Address& client, TimePoint now) const {
  const ngtcp2_tstamp expiry = timestamp(now + retry_lifetime);
  std::string text(reinterpret_cast<const char*>(&expiry), sizeof expiry);
  text += original_id;
  return sign('r', client, next_id, text) + text;
}

std::optional<std::string_view> Tokens::check_retry(std::string_view token, std::string_view id,
                                                    const Address& client, TimePoint now) const {
  ngtcp2_tstamp expiry = 0;
  if (token.size() < signature_size + sizeof expiry) return std::nullopt;
  const std::string_view text = token.substr(signature_size);
  std::memcpy(&expiry, text.data(), sizeof expiry);
  const bool is_ours =
      CRYPTO_memcmp(sign('r', client, id, text).data(), token.data(), signature_size) == 0;
  return is_ours && timestamp(now) < expiry ? std::optional(text.substr(sizeof expiry))
                                            : std::nullopt;
}

}  // namespace baton::quic
