#include "server/proxy/connector_channel.hpp"

#include "core/text.hpp"

namespace baton::proxy {

ConnectorChannel::ConnectorChannel(EventLoop& loop, UniqueFd channel, OnAnswer on_answer,
                                   OnClose on_close)
    : loop_(loop),
      channel_(std::move(channel)),
      on_answer_(std::move(on_answer)),
      on_close_(std::move(on_close)) {
  watch_.emplace(loop_, channel_.get(), [this] { read_answers(); });
}

bool ConnectorChannel::order(std::string_view backend) {
  if (!channel_) return false;
  const Transfer result = send_packet(channel_.get(), backend);
  was_full_ = was_full_ || result == Transfer::try_later;
  return result == Transfer::done;
}

void ConnectorChannel::read_answers() {
  Transfer result{};
  for (Packet packet; (result = receive_packet(channel_.get(), packet)) == Transfer::done;
       packet = {}) {
    std::string_view cause = packet.bytes;
    const std::string_view backend = take_until(cause, '\n');
    if (packet.lost_fds) cause = "no descriptor is free; see `ulimit -n`";
    on_answer_(*this, {backend, packet.fds.empty() ? UniqueFd() : std::move(packet.fds.front()),
                       cause, packet.lost_fds});
  }
  if (result != Transfer::closed) return;
  close();
  on_close_(*this);
}

void ConnectorChannel::close() {
  watch_.reset();
  if (channel_) loop_.close_later(std::move(channel_));
}

}  // namespace baton::proxy
