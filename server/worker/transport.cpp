#include "server/worker/transport.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace baton::worker {
namespace {

// Larger slices let one fast download delay every other client of this worker.
constexpr std::uint64_t max_bytes_per_turn = 1024 * 1024;
// Room for a session's 128 KiB batch with its heads and frame headers.
constexpr std::size_t max_records_per_write = 10;
constexpr std::size_t frugal_size = 2048;

// In a process with threads, recv() and send() spend two atomic operations on cancellation.
ssize_t receive_bytes(int socket, char* buffer, std::size_t size) {
  return ::syscall(SYS_recvfrom, socket, buffer, size, 0, nullptr, nullptr);
}

ssize_t send_bytes(int socket, const void* bytes, std::size_t size, int flags) {
  return ::syscall(SYS_sendto, socket, bytes, size, flags, nullptr, 0);
}

Sent failure() {
  return errno == EAGAIN ? Sent::blocked : Sent::failed;
}

/// Takes the next record's worth from `output`, or less if a cold file slice comes first. Many
/// small frames and replies thus share one record. Nothing if a file has changed or cannot be read.
std::optional<std::string_view> gather_record(OutputQueue& output, std::span<char> buffer,
                                              files::BodyReader& reader) {
  std::size_t size = 0;
  while (size < buffer.size() && !output.empty()) {
    std::size_t count = 0;
    if (const Piece* slice = output.next_file()) {
      count = reader.warm_size(*slice, buffer.size() - size);
      if (count == 0) break;
      if (!files::BodyReader::read(*slice, buffer.subspan(size, count))) return std::nullopt;
    } else {
      count = output.next_bytes().copy(&buffer[size], buffer.size() - size);
    }
    output.consume(count);
    size += count;
  }
  return std::string_view(buffer.data(), size);
}

}  // namespace

void Transport::expect_tls(const tls::Context& context, const http::HostTable& hosts,
                           tls::Buffers buffers) {
  secure_.reset(new Secure{context, hosts, buffers});
}

void Transport::note_events(std::uint32_t events) {
  if ((events & EPOLLIN) != 0) readable_ = true;
  if ((events & EPOLLRDHUP) != 0) end_announced_ = true;
}

/// Requests are read even while a download fills the socket. But some TLS messages ask for an
/// answer, so a client that never reads could grow the backlog without end.
bool Transport::has_input() const {
  constexpr std::size_t max_backlog = (max_records_per_write + 2) * tls::max_record_size;
  return readable_ && !input_ended_ && (!secure_ || secure_->backlog.size() < max_backlog);
}

std::string_view Transport::receive(TransportCommons& commons) {
  const std::size_t room = commons.is_frugal ? frugal_size : commons.received.size();
  const ssize_t count = receive_bytes(socket(), commons.received.data(), room);
  if (count <= 0) {
    readable_ = false;
    input_ended_ = count == 0 || errno != EAGAIN;
    return {};
  }
  const std::string_view bytes(commons.received.data(), static_cast<std::size_t>(count));
  // After a short read the socket is empty, and epoll will tell of more.
  readable_ = bytes.size() == room || end_announced_;
  if (shutting_down_) return {};
  return secure_ ? decrypt(bytes, commons) : bytes;
}

std::string_view Transport::decrypt(std::string_view bytes, TransportCommons& commons) {
  if (!secure_->stream) {
    if (bytes.front() >= 'A' && bytes.front() <= 'Z') {  // An HTTP method, and no TLS record.
      secure_.reset();
      return bytes;
    }
    secure_->stream.emplace(secure_->context, secure_->hosts, secure_->buffers);
  }
  const auto [size, ended] = secure_->stream->decrypt(bytes, commons.plain, secure_->backlog);
  input_ended_ = ended;
  return {commons.plain.data(), size};
}

Sent Transport::send(OutputQueue& output, bool last, TransportCommons& commons, Waker& waker) {
  // A fresh handshake message goes out together with the reply; a real backlog goes first.
  if (output.empty() || (secure_ && secure_->is_blocked)) {
    if (const Sent result = flush(); result != Sent::all) return result;
  }
  const std::uint64_t end = output.sent() + max_bytes_per_turn;
  while (!output.empty()) {
    if (output.sent() >= end) return Sent::some;
    const Piece* slice = output.next_file();
    const std::uint64_t warm =
        slice != nullptr && !disk_wait_ ? commons.reader.warm_size(*slice, end - output.sent()) : 0;
    Sent result = Sent::some;
    if (slice != nullptr && warm == 0) {
      result = warm_up(output, commons, waker);
    } else if (secure_) {
      result = send_records(output, last, commons);
    } else {
      result = slice != nullptr ? send_file(output, warm, commons) : send_memory(output, last);
    }
    if (result != Sent::some) return result;
  }
  return Sent::all;
}

Sent Transport::warm_up(OutputQueue& output, TransportCommons& commons, Waker& waker) {
  using Fetch = files::BodyReader::Fetch;
  // Any read of this version will do, however early it began.
  if (!disk_wait_) disk_wait_ = std::make_unique<Wait>(waker, 0);
  const Fetch result = commons.reader.fetch(output, *disk_wait_);
  if (result == Fetch::parked) return Sent::blocked;
  disk_wait_.reset();
  return result == Fetch::done ? Sent::some : Sent::failed;
}

Sent Transport::send_memory(OutputQueue& output, bool last) {
  std::array<iovec, 128> storage;
  const std::span<iovec> spans = output.gather(storage);
  std::size_t size = 0;
  for (const iovec& span : spans) size += span.iov_len;
  // MSG_MORE lets a head travel with its file, and a last reply with the FIN.
  const int flags = MSG_NOSIGNAL | (last || size < output.size() ? MSG_MORE : 0);
  const msghdr message{.msg_iov = spans.data(), .msg_iovlen = spans.size()};
  const ssize_t count = spans.size() == 1 ? send_bytes(socket(), spans[0].iov_base, size, flags)
                                          : ::sendmsg(socket(), &message, flags);
  if (count < 0) return failure();
  output.consume(static_cast<std::uint64_t>(count));
  return static_cast<std::size_t>(count) < size ? Sent::blocked : Sent::some;
}

Sent Transport::send_file(OutputQueue& output, std::uint64_t size, TransportCommons& commons) {
  const Piece& slice = *output.next_file();
  size = std::min(size, depth_.prepare(socket(), slice.size, commons.deep_queues));
  // A client can tell a short body from a whole one, but not a mix of two versions.
  if (size == slice.size && !slice.content->file_is_intact()) return Sent::failed;
  auto offset = static_cast<off_t>(slice.offset);
  const ssize_t count = ::sendfile(socket(), slice.content->file.get(), &offset, size);
  if (count < 0) return failure();
  depth_.note_sent(static_cast<std::uint64_t>(count), slice.size);
  output.consume(static_cast<std::uint64_t>(count));
  return count == 0 ? Sent::failed : Sent::some;
}

Sent Transport::send_records(OutputQueue& output, bool last, TransportCommons& commons) {
  std::string& wire = commons.wire;
  wire = secure_->backlog;
  const std::span<char> buffer(commons.plain.data(),
                               commons.is_frugal ? 2 * frugal_size : tls::max_record_size);
  const std::size_t max_records = commons.is_frugal ? 1 : secure_->records_per_write;
  for (std::size_t i = 0; i < max_records && !output.empty(); ++i) {
    const std::string_view next = output.next_file() == nullptr ? output.next_bytes() : "";
    if (next.size() >= buffer.size() || next.size() == output.size()) {  // It needs no gathering.
      const std::string_view record = next.substr(0, buffer.size());
      if (!secure_->stream->encrypt(record, wire)) return Sent::failed;
      output.consume(record.size());
      continue;
    }
    const auto record = gather_record(output, buffer, commons.reader);
    if (record && record->empty()) break;
    if (!record || !secure_->stream->encrypt(*record, wire)) return Sent::failed;
  }
  const bool is_end = last && output.empty();
  if (is_end) secure_->stream->close(wire);
  const Sent result = send_wire(wire, is_end ? MSG_MORE : 0);
  secure_->records_per_write = std::clamp<std::size_t>(
      result == Sent::all ? max_records + 2 : max_records / 2, 1, max_records_per_write);
  return result == Sent::all ? Sent::some : result;
}

/// What the socket does not take becomes the backlog.
Sent Transport::send_wire(std::string_view wire, int flags) {
  const ssize_t count = send_bytes(socket(), wire.data(), wire.size(), MSG_NOSIGNAL | flags);
  if (count < 0 && errno != EAGAIN) return Sent::failed;
  std::string(wire.substr(static_cast<std::size_t>(std::max<ssize_t>(count, 0))))
      .swap(secure_->backlog);
  secure_->is_blocked = has_backlog();
  return has_backlog() ? Sent::blocked : Sent::all;
}

Sent Transport::flush() {
  if (!has_backlog()) return Sent::all;
  const Sent result = send_wire(secure_->backlog);
  if (result == Sent::all && shutting_down_) ::shutdown(socket(), SHUT_WR);
  return result;
}

void Transport::shut_down() {
  if (tls() != nullptr) secure_->stream->close(secure_->backlog);
  shutting_down_ = true;
  if (has_backlog()) {
    flush();
  } else {
    ::shutdown(socket(), SHUT_WR);
  }
}

int Transport::unacknowledged() const {
  int count = 0;
  ::ioctl(socket(), SIOCOUTQ, &count);
  return count + (secure_ ? static_cast<int>(secure_->backlog.size()) : 0);
}

void Transport::discard_on_close() const {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

std::size_t Transport::buffer_size() const {
  constexpr std::size_t openssl_buffers = 40 * 1024;
  if (tls() == nullptr) return 0;
  return secure_->backlog.size() + (tls()->is_midway() ? openssl_buffers : 0);
}

}  // namespace baton::worker
