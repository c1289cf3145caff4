#include "server/ipc/messages.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/record.hpp"

namespace baton::ipc {
namespace {

/// In the order of Message::Kind. The names are the protocol, and the numbers are not.
constexpr auto kind_names = std::to_array<std::string_view>({"serve",
                                                             "credentials",
                                                             "prepare",
                                                             "switch",
                                                             "discard",
                                                             "retire",
                                                             "stop",
                                                             "reopen",
                                                             "readiness",
                                                             "ping",
                                                             "restart",
                                                             "certificate",
                                                             "udp sockets",
                                                             "ready",
                                                             "failed",
                                                             "prepared",
                                                             "cannot prepare",
                                                             "switched",
                                                             "retired",
                                                             "reopened",
                                                             "wants connector",
                                                             "wants metrics",
                                                             "wants certificate",
                                                             "challenged",
                                                             "wants to leave"});
static_assert(kind_names.size() == static_cast<std::size_t>(Message::Kind::wants_to_leave) + 1);

// A packet starts with two characters: "<" if it begins a message, and ">" if it ends one.
constexpr std::size_t header_size = 2;
constexpr std::size_t max_part_size = 64 * 1024;

void describe(Record& record, std::string& kind, Message& message) {
  record.field("kind", kind).field("text", message.text).field("change", message.change);
  record.list("item", message.items);
}

}  // namespace

std::string encode(Message message) {
  std::string kind(kind_names.at(static_cast<std::size_t>(message.kind)));
  Record record;
  describe(record, kind, message);
  return record.bytes();
}

std::optional<Message> decode(std::string_view bytes) try {
  Record record(bytes);
  std::string kind;
  Message message;
  describe(record, kind, message);
  const auto* name = std::find(kind_names.begin(), kind_names.end(), kind);
  if (name == kind_names.end()) return std::nullopt;
  message.kind = static_cast<Message::Kind>(name - kind_names.begin());
  return message;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

void send_short(int channel, const Message& message, std::span<const int> fds) {
  send_packet(channel, "<>" + encode(message), fds);
}

void MessageQueue::add(std::shared_ptr<const std::string> encoded, std::vector<SharedFd> fds) {
  entries_.push_back({std::move(encoded), std::move(fds)});
}

bool MessageQueue::flush(int channel) {
  while (!entries_.empty()) {
    Entry& entry = entries_.front();
    const auto part = std::string_view(*entry.bytes).substr(entry.bytes_sent, max_part_size);
    std::vector<int> fds;
    for (const SharedFd& fd : std::span(entry.fds).subspan(entry.fds_sent)) {
      if (fds.size() < max_packet_fds) fds.push_back(fd->get());
    }
    const bool is_last = entry.bytes_sent + part.size() == entry.bytes->size() &&
                         entry.fds_sent + fds.size() == entry.fds.size();
    std::string packet{entry.bytes_sent == 0 ? '<' : '-', is_last ? '>' : '-'};
    if (send_packet(channel, packet.append(part), fds) == Transfer::try_later) return false;
    entry.bytes_sent += part.size();
    entry.fds_sent += fds.size();
    if (is_last) entries_.pop_front();
  }
  return true;
}

std::optional<MessageReader::Received> MessageReader::receive(int channel) {
  Packet packet;
  Transfer result = Transfer::done;
  while ((result = receive_packet(channel, packet)) == Transfer::done) {
    if (packet.bytes.size() < header_size) continue;
    // An upgrade can cut a message short, and the next must not be joined to it.
    if (packet.bytes[0] == '<') whole_ = {};
    whole_.bytes.append(packet.bytes, header_size);
    std::move(packet.fds.begin(), packet.fds.end(), std::back_inserter(whole_.fds));
    whole_.lost_fds = whole_.lost_fds || packet.lost_fds;
    if (packet.bytes[1] != '>') continue;
    Packet whole = std::exchange(whole_, {});
    if (std::optional<Message> message = decode(whole.bytes)) {
      return Received{std::move(*message), std::move(whole.fds), whole.lost_fds};
    }
  }
  is_closed_ = result == Transfer::closed;
  return std::nullopt;
}

}  // namespace baton::ipc
