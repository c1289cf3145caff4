#pragma once

#include <cstddef>

#include "core/output_queue.hpp"

namespace baton::worker {

enum class Sent {
  all,
  some,     // The turn's share is used up.
  blocked,  // The socket is full.
  failed,   // The client is gone, or a file has changed under us.
};

/// Writes one turn's share of `output` to a non-blocking socket, with as few calls as it can.
/// `last` says that the socket closes next, which lets the final bytes travel with the FIN.
Sent send_output(int socket, OutputQueue& output, bool last);

/// Bytes that were written but that the peer has not yet acknowledged.
int unacknowledged_bytes(int socket);

/// Makes closing the socket discard what it has not sent.
void discard_on_close(int socket);

}  // namespace baton::worker
