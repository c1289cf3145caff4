#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/clock.hpp"
#include "server/quic/socket.hpp"

// Connection IDs, and the tokens that go with them. Sections are those of RFC 9000.
namespace baton::quic {

constexpr std::size_t id_size = 12;

/// What a connection ID starts with if its packets are for the socket at this place in its group.
/// The master has the kernel steer by it. The rest of an ID is random.
constexpr std::uint32_t id_prefix(std::size_t lane) {
  return 0xba700000U + static_cast<std::uint32_t>(lane);
}

std::string make_id(std::size_t lane);

/// Makes tokens that any worker can make again or check, so that none has to be remembered.
class Tokens {
 public:
  /// `key` is the secret that all workers of a server have.
  void use(std::string key) { key_ = std::move(key); }

  /// §10.3.2. The same ID sent to another address may reach another worker, which must not give
  /// away the token that would end the connection.
  std::string for_reset(std::string_view id, const Address& local) const;

  /// §8.1.2. `next_id` is where the client is told to send its next packet.
  std::string for_retry(std::string_view original_id, std::string_view next_id,
                        const Address& client, TimePoint now) const;
  /// The ID to which the client first sent, if the token is ours and still good.
  std::optional<std::string_view> check_retry(std::string_view token, std::string_view id,
                                              const Address& client, TimePoint now) const;

 private:
  std::string sign(char purpose, const Address& address, std::string_view id,
                   std::string_view text) const;

  std::string key_;
};

}  // namespace baton::quic
