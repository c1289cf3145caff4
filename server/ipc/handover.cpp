#include "server/ipc/handover.hpp"

#include <algorithm>

#include "core/record.hpp"
#include "server/ipc/messages.hpp"

namespace baton::ipc {
namespace {

std::string describe(const HandedOver& connection) {
  RecordWriter writer;
  writer.text(connection.input)
      .time(connection.waiting_since)
      .number(connection.was_served ? 1 : 0);
  return writer.bytes();
}

}  // namespace

Transfer receive_handed_over(int inbox, std::vector<HandedOver>& connections) {
  Packet packet;
  const Transfer result = receive_packet(inbox, packet);
  if (result != Transfer::done) return result;
  RecordReader batch(packet.bytes);
  if (batch.number() != protocol_version) return result;
  for (UniqueFd& socket : packet.fds) {
    RecordReader item(batch.text());
    connections.push_back({.socket = std::move(socket),
                           .input = std::string(item.text()),
                           .waiting_since = item.time(),
                           .was_served = item.number() != 0});
  }
  return result;
}

HandoverSender::HandoverSender(EventLoop& loop, std::function<void(HandedOver)> give_back)
    : give_back_(std::move(give_back)), retry_(loop.timers(), [this] { dispatch(); }) {}

void HandoverSender::dispatch() {
  std::size_t full_in_a_row = 0;
  const std::size_t share = waiting_.size() / std::max<std::size_t>(inboxes_.size(), 1);
  while (!waiting_.empty() && full_in_a_row < inboxes_.size()) {
    const int inbox = inboxes_[next_inbox_++ % inboxes_.size()].get();
    const Transfer result =
        send_batch(inbox, std::clamp<std::size_t>(share, 1, max_handover_batch));
    full_in_a_row = result == Transfer::try_later ? full_in_a_row + 1 : 0;
    if (result == Transfer::closed) inboxes_.clear();
  }
  if (inboxes_.empty()) {
    for (HandedOver& connection : std::exchange(waiting_, {})) give_back_(std::move(connection));
  }
  // A timer, because epoll cannot tell when fewer descriptors are in flight.
  if (!waiting_.empty()) retry_.start(5ms);
}

Transfer HandoverSender::send_batch(int inbox, std::size_t max_count) {
  RecordWriter batch;
  batch.number(protocol_version);
  std::vector<int> sockets;
  for (const HandedOver& connection : waiting_) {
    if (sockets.size() == max_count || batch.bytes().size() > max_handover_input) break;
    batch.text(describe(connection));
    sockets.push_back(connection.socket.get());
  }
  const Transfer result = send_packet(inbox, batch.bytes(), sockets);
  if (result == Transfer::done) {
    waiting_.erase(waiting_.begin(), waiting_.begin() + std::ssize(sockets));
  }
  return result;
}

}  // namespace baton::ipc
