#pragma once

#include "server/quic/ids.hpp"

// Answers to packets that no connection takes. None is larger than its packet, so none can amplify
// an attack on a forged address. Sections are those of RFC 9000.
namespace baton::quic {

/// §6.1.
void send_versions(Socket& socket, const Path& path, const ngtcp2_version_cid& ids);
/// Makes a client prove its address before it costs any memory (§8.1.2).
void send_retry(Socket& socket, const Path& path, const ngtcp2_pkt_hd& initial,
                const Tokens& tokens, TimePoint now);
/// Tells a client that its connection is gone (§10.3).
void send_reset(Socket& socket, const Path& path, std::string_view id, std::size_t datagram_size,
                const Tokens& tokens);

}  // namespace baton::quic
