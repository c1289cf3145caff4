#pragma once

#include <array>
#include <vector>

#include "core/shared_memory.hpp"
#include "server/quic/ids.hpp"

namespace baton::quic {

/// A worker's clients, in memory that outlives it. A client that only waits for its reply sends no
/// packet that could be answered with a reset, so after a crash the master tells each of them.
/// An older binary may have written it, so its layout is part of ipc::protocol_version.
struct PeerTable {
  struct Peer {
    Path path;
    std::array<char, id_size> id;  // The one that the client uses.
    bool is_open;
  };

  std::size_t used;  // Only so many entries have ever been written, and take memory.
  std::array<Peer, 65536> peers;
};

/// The worker's side of the table. A client for which it has no room finds out with its next
/// packet.
class Peers : Pinned {
 public:
  /// One connection's entry, from when it is first set.
  class Entry : Pinned {
   public:
    explicit Entry(Peers& peers) : peers_(peers) {}
    ~Entry();
    void set(const Path& path, std::string_view id);

   private:
    Peers& peers_;
    PeerTable::Peer* peer_ = nullptr;
  };

  explicit Peers(SharedMemory memory) : memory_(std::move(memory)) {}

 private:
  SharedMemory memory_;
  std::vector<PeerTable::Peer*> free_;
};

/// Sends a stateless reset to each client that the table has at the socket's address.
void reset_peers(const SharedMemory& memory, Socket& socket, const Tokens& tokens);

}  // namespace baton::quic
