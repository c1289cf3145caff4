#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/ipc/close_reason.hpp"

namespace baton::quic {

/// How a connection ends. It is thrown by whatever finds that it must.
struct Closure {
  enum class Frame : std::uint8_t { none, of_transport, of_application };

  Frame frame = Frame::none;  // Which CONNECTION_CLOSE tells the client (RFC 9000 §19.19).
  std::uint64_t code = 0;
  std::optional<ipc::CloseReason> reason;  // Nothing if it is not baton that ends it.
  std::string_view detail;                 // A literal.
};

/// Throws the Closure for a negative result of ngtcp2.
void check(std::int64_t result);

}  // namespace baton::quic
