#include "server/net/tls_transport.hpp"

#include <algorithm>

namespace baton::net {

Transport::Decoded TlsTransport::decode(std::string_view received) {
  const auto [size, ended, error] = stream_.decrypt(received, workspace_.plain, backlog_);
  if (ended) socket_.end_input();
  return {{workspace_.plain.data(), size}, error};
}

std::size_t TlsTransport::room(std::size_t wanted) {
  const std::size_t room = socket_.room(backlog_.size() + wanted);
  return room - std::min(room, backlog_.size());
}

/// The backlog may be a fresh handshake message, which then travels with the reply.
void TlsTransport::send(protocol::Session& session, bool is_last) {
  OutputQueue& output = session.output();
  if (output.empty() || !socket_.can_send()) return flush();
  workspace_.wire = backlog_;
  while (!output.empty()) encrypt_record(output);
  if (is_last) stream_.close(workspace_.wire);
  send_wire(workspace_.wire, is_last);
}

void TlsTransport::encrypt_record(OutputQueue& output) {
  const std::size_t size = std::min(output.size(), tls::max_record_size);
  if (const std::string_view next = output.next_bytes(); next.size() >= size) {
    stream_.encrypt(next.substr(0, size), workspace_.wire);
    return output.consume(size);
  }
  // Many small frames and replies share one record.
  for (std::size_t filled = 0; filled < size;) {
    const std::size_t count = output.next_bytes().copy(&workspace_.plain.at(filled), size - filled);
    output.consume(count);
    filled += count;
  }
  stream_.encrypt({workspace_.plain.data(), size}, workspace_.wire);
}

/// What the socket does not take becomes the backlog.
void TlsTransport::send_wire(std::string_view wire, bool more) {
  std::string(wire.substr(socket_.send(wire, more))).swap(backlog_);
}

void TlsTransport::flush() {
  if (backlog_.empty() || !socket_.can_send()) return;
  send_wire(backlog_, false);
  if (backlog_.empty() && is_shutting_down_) socket_.shut_down();
}

void TlsTransport::shut_down() {
  is_shutting_down_ = true;
  stream_.close(backlog_);
  backlog_.empty() ? socket_.shut_down() : flush();
}

std::size_t TlsTransport::memory_size() const {
  return backlog_.size() + stream_.memory_size();
}

}  // namespace baton::net
