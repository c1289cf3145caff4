#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace baton::ipc {

/// Covers everything that two versions of baton exchange during an upgrade: these messages,
/// handed-over connections, shared counters and the master's saved state. A binary refuses to take
/// over from a version that it cannot read. New kinds and trailing items need no new version,
/// since readers skip what they do not know.
constexpr int protocol_version = 2;

/// What the master and a worker tell each other over their channel.
struct Message {
  // The numbers are part of the protocol.
  enum class Kind {
    // To the worker.
    serve = 1,    // Start accepting.
    retire = 2,   // Hand connections over. Items: addresses still served. Descriptors: inboxes.
    stop = 3,     // Finish the responses under way and exit.
    reopen = 4,   // Items: "access" or "error", one for each descriptor.
    unready = 5,  // Fail /readyz from now on.
    ping = 6,     // Only makes an idle loop turn.
    // To the master.
    ready = 100,    // Item: a log line that says how it is confined.
    failed = 101,   // Item: the cause.
    retired = 102,  // It will start no more requests that a new worker could answer.
    reopened = 103,
    wants_metrics = 104,   // Descriptor: a channel on which to send them, as a memory file.
    wants_to_leave = 105,  // It got TERM.
  };

  Kind kind{};
  std::vector<std::string> items;
};

std::string encode(const Message& message);
/// Nothing if the message is malformed or of another version.
std::optional<Message> decode(std::string_view bytes);

}  // namespace baton::ipc
