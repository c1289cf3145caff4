#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/channel.hpp"

namespace baton::ipc {

/// Covers what two versions of baton share during an upgrade. A binary refuses to take over from
/// another number. Messages and the saved state have named fields, so adding to them needs no new
/// number. A change to the layout of shared memory does, and so does a field that may not be
/// missing.
constexpr std::uint64_t protocol_version = 2;

/// What the master and a worker tell each other over their channel.
struct Message {
  enum class Kind {
    // To the worker.
    serve,        // Start accepting.
    credentials,  // Text: Credentials that are new or have changed.
    prepare,      // Text: a Configuration. Descriptors: the sites' counters, then the listeners.
    switch_over,  // Serve by what was prepared. Items and descriptors as in `reopen`.
    discard,      // Forget what was prepared.
    retire,       // Hand connections over. Items: addresses still served. Descriptors: inboxes.
    stop,         // Finish the responses under way and exit.
    reopen,       // Items: for each descriptor, its name in config::logs_of().
    readiness,    // Text: why /readyz is to fail, or empty.
    ping,         // Only makes an idle loop turn.
    restart,      // When the channel closes, another master's workers have taken over.
    certificate,  // Text: CertificateNews.
    udp_sockets,  // Descriptors: all those for HTTP/3, of which some have had to wait for their
                  // port.
    // To the master.
    ready,           // Text: how it is confined.
    failed,          // Text: the cause.
    prepared,        // It can switch.
    cannot_prepare,  // Text: the cause.
    switched,
    retired,  // It will start no more requests that a new worker could answer.
    reopened,
    wants_connector,    // Descriptor: the channel on which it is to serve.
    wants_metrics,      // Descriptor: a channel on which to send them, as a memory file.
    wants_certificate,  // Text: the name that a handshake waits for.
    challenged,         // Text: a name being ordered, whose challenge has come over plain HTTP.
    wants_to_leave,     // It got TERM.
  };

  Kind kind{};
  std::string text;
  std::vector<std::string> items;
  std::uint64_t change = 0;  // Which reload `prepare` and its answers belong to.
};

std::string encode(Message message);
/// Nothing if the message is malformed, or of a kind that this version does not know.
std::optional<Message> decode(std::string_view bytes);

/// Sends a message that fits one packet, or drops it if the channel is full.
void send_short(int channel, const Message& message, std::span<const int> fds = {});

/// Sends messages of any size in order, in as many packets as they need.
class MessageQueue {
 public:
  /// Many queues can share one large message.
  void add(std::shared_ptr<const std::string> encoded, std::vector<SharedFd> fds);
  /// Returns false if some have to wait for room.
  bool flush(int channel);

 private:
  struct Entry {
    std::shared_ptr<const std::string> bytes;
    std::vector<SharedFd> fds;
    std::size_t bytes_sent = 0;
    std::size_t fds_sent = 0;
  };

  std::deque<Entry> entries_;
};

/// Puts messages together from their packets.
class MessageReader {
 public:
  struct Received {
    Message message;
    std::vector<UniqueFd> fds;
    bool lost_fds = false;  // For want of descriptors.
  };

  /// Nothing if no whole message has come yet.
  std::optional<Received> receive(int channel);
  bool is_closed() const { return is_closed_; }

 private:
  Packet whole_;
  bool is_closed_ = false;
};

}  // namespace baton::ipc
