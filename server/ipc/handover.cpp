#include "server/ipc/handover.hpp"

#include <algorithm>

namespace baton::ipc {

void HandedOver::describe(Record& record) {
  std::string address = client.text();
  record.field("input", input).field("since", waiting_since).field("client", address);
  record.flag("served", was_served).flag("awaits proxy header", awaits_proxy_header);
  client = IpAddress::parse(address).value_or(IpAddress());
}

Transfer receive_handed_over(int inbox, std::vector<HandedOver>& connections) {
  Packet packet;
  const Transfer result = receive_packet(inbox, packet);
  if (result != Transfer::done) return result;
  packet.fds.resize(max_handover_batch);
  Record(packet.bytes).list("connection", connections);
  for (std::size_t i = 0; i < connections.size(); ++i) {
    connections[i].socket = std::move(packet.fds.at(i));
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
  // It retries on a timer, because epoll cannot tell when fewer descriptors are in flight.
  if (!waiting_.empty()) retry_.start(5ms);
}

Transfer HandoverSender::send_batch(int inbox, std::size_t max_count) {
  Record batch;
  std::vector<int> sockets;
  for (HandedOver& connection : waiting_) {
    if (sockets.size() == max_count || batch.bytes().size() > max_handover_input) break;
    batch.field("connection", connection);
    sockets.push_back(connection.socket.get());
  }
  const Transfer result = send_packet(inbox, batch.bytes(), sockets);
  if (result == Transfer::done) {
    waiting_.erase(waiting_.begin(), waiting_.begin() + std::ssize(sockets));
  }
  return result;
}

}  // namespace baton::ipc
