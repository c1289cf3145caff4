#include "server/quic/stateless.hpp"

#include <array>

#include "server/quic/protection.hpp"

namespace baton::quic {
namespace {

using PacketBuffer = std::array<std::uint8_t, 600>;

void send_packet(Socket& socket, const Path& path, const PacketBuffer& packet, ngtcp2_ssize size) {
  if (size > 0)
    socket.send(path, text_of(packet.data(), static_cast<std::size_t>(size)), packet.size());
}

}  // namespace

void send_versions(Socket& socket, const Path& path, const ngtcp2_version_cid& ids) {
  constexpr std::uint32_t version = NGTCP2_PROTO_VER_V1;
  constexpr std::uint8_t fixed_bit = 0x40;
  PacketBuffer packet{};
  send_packet(
      socket, path, packet,
      ngtcp2_pkt_write_version_negotiation(packet.data(), packet.size(), fixed_bit, ids.scid,
                                           ids.scidlen, ids.dcid, ids.dcidlen, &version, 1));
}

void send_retry(Socket& socket, const Path& path, const ngtcp2_pkt_hd& initial,
                const Tokens& tokens, TimePoint now) {
  static const Cipher cipher = Suite::initial().aead_with(NGTCP2_RETRY_KEY_V1);
  const ngtcp2_crypto_aead_ctx key{cipher.get()};
  const ngtcp2_crypto_aead aead = Suite::initial().native().aead;
  const ngtcp2_cid next_id = native_id(make_id(socket.lane()));
  const std::string token =
      tokens.for_retry(text_of(initial.dcid), text_of(next_id), path.remote, now);
  PacketBuffer packet{};
  send_packet(socket, path, packet,
              ngtcp2_pkt_write_retry(packet.data(), packet.size(), initial.version, &initial.scid,
                                     &next_id, &initial.dcid, bytes_of(token), token.size(),
                                     protection_callbacks().encrypt, &aead, &key));
}

/// It is shorter than what it answers, so two servers cannot keep resetting each other (§10.3.3).
void send_reset(Socket& socket, const Path& path, std::string_view id, std::size_t datagram_size,
                const Tokens& tokens) {
  constexpr std::size_t longest = 43;
  const std::size_t size = std::min(datagram_size - 1, longest);
  if (size < NGTCP2_MIN_STATELESS_RESET_RANDLEN + NGTCP2_STATELESS_RESET_TOKENLEN) return;
  std::array<std::uint8_t, longest> noise{};
  fill_randomly(noise);
  PacketBuffer packet{};
  send_packet(socket, path, packet,
              ngtcp2_pkt_write_stateless_reset(
                  packet.data(), size, bytes_of(tokens.for_reset(id, path.local)), noise.data(),
                  size - NGTCP2_STATELESS_RESET_TOKENLEN));
}

}  // namespace baton::quic
