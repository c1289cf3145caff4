#include "server/quic/peers.hpp"

#include <algorithm>

#include "server/quic/stateless.hpp"

namespace baton::quic {

Peers::Entry::~Entry() {
  if (peer_ == nullptr) return;
  peer_->is_open = false;
  peers_.free_.push_back(peer_);
}

void Peers::Entry::set(const Path& path, std::string_view id) {
  PeerTable& table = peers_.memory_.as<PeerTable>().front();
  if (peer_ == nullptr && !peers_.free_.empty()) {
    peer_ = peers_.free_.back();
    peers_.free_.pop_back();
  }
  if (peer_ == nullptr && table.used == table.peers.size()) return;
  if (peer_ == nullptr) peer_ = &table.peers.at(table.used++);
  *peer_ = {.path = path, .is_open = true};
  id.copy(peer_->id.data(), id_size);
}

void reset_peers(const SharedMemory& memory, Socket& socket, const Tokens& tokens) {
  const PeerTable& table = memory.as<PeerTable>().front();
  for (std::size_t i = 0; i < std::min(table.used, table.peers.size()); ++i) {
    const PeerTable::Peer peer = table.peers.at(i);
    const SocketAddress local = peer.path.local.plain();
    if (!peer.is_open || (local != socket.address() && !socket.address().covers(local))) continue;
    send_reset(socket, peer.path, {peer.id.data(), id_size}, NGTCP2_MAX_UDP_PAYLOAD_SIZE, tokens);
  }
}

}  // namespace baton::quic
