#include "server/quic/socket.hpp"

#include <netinet/udp.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

namespace baton::quic {
namespace {

constexpr std::size_t batches_per_read = 32;
constexpr std::size_t max_reads_per_turn = 4;

/// Room for the ancillary data of one message: an address and a size.
struct alignas(cmsghdr) Ancillary {
  std::array<char, CMSG_SPACE(sizeof(in6_pktinfo)) + CMSG_SPACE(sizeof(int))> bytes;
};

/// What one call reads. Only the pages that the kernel fills take memory.
struct ReadBuffers {
  std::array<mmsghdr, batches_per_read> messages;
  std::array<iovec, batches_per_read> spans;
  std::array<Path, batches_per_read> paths;
  std::array<Ancillary, batches_per_read> ancillary;
  std::array<std::array<char, 64 * 1024>, batches_per_read> bytes;

  /// Makes the first `count` messages ready for another call.
  void reset(std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      spans[i] = {bytes[i].data(), bytes[i].size()};
      messages[i].msg_hdr = {&paths[i].remote.raw, sizeof paths[i].remote.raw, &spans[i], 1,
                             &ancillary[i],        sizeof ancillary[i]};
    }
  }
};

ReadBuffers& read_buffers() {
  static const std::unique_ptr<ReadBuffers> buffers = [] {
    auto made = std::make_unique_for_overwrite<ReadBuffers>();
    made->reset(batches_per_read);
    return made;
  }();
  return *buffers;
}

template <class Value>
Value value_in(const cmsghdr* header) {
  Value value{};
  std::memcpy(&value, CMSG_DATA(header), sizeof value);
  return value;
}

/// Puts the address that was asked into `local`. Returns the size of each datagram, or 0 if there
/// is one.
std::size_t read_ancillary(msghdr& message, Address& local) {
  std::size_t datagram_size = 0;
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr;
       header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_level == SOL_UDP && header->cmsg_type == UDP_GRO) {
      datagram_size = static_cast<std::size_t>(value_in<int>(header));
    } else if (header->cmsg_level == IPPROTO_IP && header->cmsg_type == IP_PKTINFO) {
      local.raw.in.sin_addr = value_in<in_pktinfo>(header).ipi_addr;
    } else if (header->cmsg_level == IPPROTO_IPV6 && header->cmsg_type == IPV6_PKTINFO) {
      local.raw.in6.sin6_addr = value_in<in6_pktinfo>(header).ipi6_addr;
    }
  }
  return datagram_size;
}

template <class Value>
void add_ancillary(msghdr& message, int level, int type, const Value& value) {
  auto* header =
      reinterpret_cast<cmsghdr*>(static_cast<char*>(message.msg_control) + message.msg_controllen);
  *header = {CMSG_LEN(sizeof value), level, type};
  std::memcpy(CMSG_DATA(header), &value, sizeof value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

}  // namespace

Address Address::of(const ngtcp2_addr& native) {
  Address address;
  std::memcpy(&address.raw, native.addr, native.addrlen);
  return address;
}

SocketAddress Address::plain() const {
  NativeAddress native{.size = size()};
  std::memcpy(&native.storage, &raw, size());
  return SocketAddress::from_native(native);
}

Socket::Socket(EventLoop& loop, std::vector<UniqueFd> lanes)
    : loop_(loop), lanes_(std::move(lanes)), address_(local_address(fd())) {
  NativeAddress native = address_.to_native();
  local_ = Address::of({native.get(), native.size});
}

void Socket::watch() {
  if (!watch_) watch_.emplace(loop_, fd(), [this] { is_ready_ = true; });
}

void Socket::receive(const Take& take) {
  is_ready_ = false;
  ReadBuffers& buffers = read_buffers();
  std::size_t count = batches_per_read;
  for (std::size_t reads = 0; reads < max_reads_per_turn && count == batches_per_read; ++reads) {
    count = static_cast<std::size_t>(
        std::max(::recvmmsg(fd(), buffers.messages.data(), batches_per_read, 0, nullptr), 0));
    for (std::size_t i = 0; i < count; ++i) {
      Path& path = buffers.paths[i];
      const std::string_view bytes(buffers.bytes[i].data(), buffers.messages[i].msg_len);
      const std::size_t each = read_ancillary(buffers.messages[i].msg_hdr, path.local = local_);
      const std::size_t step = each != 0 ? each : bytes.size();
      for (std::size_t at = 0; at < bytes.size(); at += step) take(path, bytes.substr(at, step));
    }
    buffers.reset(count);
  }
}

int Socket::try_send(const Path& path, std::string_view bytes, std::size_t datagram_size) const {
  iovec span{const_cast<char*>(bytes.data()), bytes.size()};
  Ancillary ancillary{};
  msghdr message{path.remote.native().addr, path.remote.size(), &span, 1, &ancillary, 0};
  if (address_.ip.is_wildcard() && address_.ip.is_v4()) {
    add_ancillary(message, IPPROTO_IP, IP_PKTINFO,
                  in_pktinfo{.ipi_spec_dst = path.local.raw.in.sin_addr});
  } else if (address_.ip.is_wildcard()) {
    add_ancillary(message, IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{path.local.raw.in6.sin6_addr});
  }
  if (bytes.size() > datagram_size)
    add_ancillary(message, SOL_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(datagram_size));
  return ::sendmsg(fd(), &message, 0) < 0 ? errno : 0;
}

/// What cannot be sent is as if the network had lost it, and QUIC sends it again.
void Socket::send(const Path& path, std::string_view bytes, std::size_t datagram_size) {
  const int error = try_send(path, bytes, datagram_size);
  if (error == EAGAIN && !unsent_) unsent_ = {path, std::string(bytes), datagram_size};
  if (error == 0 || error == EAGAIN || bytes.size() <= datagram_size) return;
  // The kernel cannot split a batch for some routes, such as those through IPsec.
  for (std::size_t at = 0; at < bytes.size(); at += datagram_size)
    try_send(path, bytes.substr(at, datagram_size), datagram_size);
}

bool Socket::is_full() {
  if (unsent_ && try_send(unsent_->path, unsent_->bytes, unsent_->datagram_size) != EAGAIN)
    unsent_.reset();
  return unsent_.has_value();
}

}  // namespace baton::quic
