#pragma once

#include <ngtcp2/ngtcp2.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "tools/http3/options.hpp"

namespace client {

// The socket is connected, so it gets no reply that leaves from another address than was asked.
class UdpSocket {
 public:
  using Datagram = std::span<const std::uint8_t>;

  // An empty `source` leaves our own address to the kernel.
  UdpSocket(const Options& options, const std::string& source);
  UdpSocket(const UdpSocket&) = delete;
  UdpSocket& operator=(const UdpSocket&) = delete;
  ~UdpSocket();

  int descriptor() const { return descriptor_; }
  const ngtcp2_path& path() const { return path_.path; }
  void receive(const std::function<void(Datagram)>& take) const;
  // A datagram that the kernel refuses is a lost one, which QUIC repairs.
  void send(Datagram datagram) const;

 private:
  int descriptor_ = -1;
  ngtcp2_path_storage path_{};
};

}  // namespace client
