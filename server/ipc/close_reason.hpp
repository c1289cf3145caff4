#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/log.hpp"

namespace baton::ipc {

/// What baton ends: a whole connection, or one stream of HTTP/2 or HTTP/3.
enum class Closed : std::uint8_t { connection, stream };

/// Why baton ends it. The numbers index shared counters, so new reasons go at the end.
enum class CloseReason : std::uint8_t {
  idle_timeout,
  header_timeout,
  send_timeout,
  server_timeout,
  drain_timeout,
  draining,
  bad_request,
  request_body,
  tls_error,
  protocol_error,
  flood,
  too_many_streams,
  file_changed,
  read_error,
  connection_limit,
  descriptor_limit,
  memory_limit,
  system_error,
  proxy_error,
  backend_error,
};

struct CloseReasonText {
  std::string_view name;  // In metrics and the log.
  log::Level level;
  std::string_view meaning;
};

/// In the order of CloseReason.
constexpr auto close_reasons = std::to_array<CloseReasonText>({
    {"idle_timeout", log::Level::debug, "no further request came"},
    {"header_timeout", log::Level::info, "no whole request came in time"},
    {"send_timeout", log::Level::info, "the client stopped reading"},
    {"server_timeout", log::Level::warn, "the disk or a background job took too long"},
    {"drain_timeout", log::Level::info, "its worker could wait no longer to exit"},
    {"draining", log::Level::debug, "its worker or its address is going away"},
    {"bad_request", log::Level::info, "the request was malformed or too large"},
    {"request_body", log::Level::debug, "the client was sending a body that has no use"},
    {"tls_error", log::Level::info, "TLS failed"},
    {"protocol_error", log::Level::info, "the client broke the rules of HTTP/2, HTTP/3 or QUIC"},
    {"flood", log::Level::warn, "the client sent far more than its requests needed"},
    {"too_many_streams", log::Level::info, "the client has all the streams that it may"},
    {"file_changed", log::Level::warn, "the file was changed in place while it was being sent"},
    {"read_error", log::Level::error, "the file could not be read"},
    {"connection_limit", log::Level::warn, "it made way for a new one; see limits.connections"},
    {"descriptor_limit", log::Level::warn, "descriptors ran out; see `ulimit -n`"},
    {"memory_limit", log::Level::warn, "it held memory that ran out; see limits.buffer_memory"},
    {"system_error", log::Level::error, "the system refused something that it needs"},
    {"proxy_error", log::Level::warn, "this address expects the PROXY protocol"},
    {"backend_error", log::Level::info, "a forwarded reply was broken off"},
});
static_assert(close_reasons.size() == static_cast<std::size_t>(CloseReason::backend_error) + 1);

}  // namespace baton::ipc
