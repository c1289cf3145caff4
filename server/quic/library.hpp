#pragma once

#include <ngtcp2/ngtcp2.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/clock.hpp"

// ngtcp2, under one set of names for Debian 12's version 0.12 and Debian 13's version 1.
namespace baton::quic {

inline const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

inline std::uint8_t* writable_bytes(char* text) {
  return reinterpret_cast<std::uint8_t*>(text);
}

inline std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

inline std::string_view text_of(const ngtcp2_cid& id) {
  return text_of(id.data, id.datalen);
}

inline ngtcp2_cid native_id(std::string_view text) {
  ngtcp2_cid id{};
  ngtcp2_cid_init(&id, bytes_of(text), text.size());
  return id;
}

inline ngtcp2_duration nanoseconds_in(std::chrono::nanoseconds time) {
  return static_cast<ngtcp2_duration>(time.count());
}

inline ngtcp2_tstamp timestamp(TimePoint time) {
  return nanoseconds_in(time.time_since_epoch());
}

#if NGTCP2_VERSION_NUM >= 0x010000

using Level = ngtcp2_encryption_level;
constexpr Level initial_level = NGTCP2_ENCRYPTION_LEVEL_INITIAL;
constexpr Level handshake_level = NGTCP2_ENCRYPTION_LEVEL_HANDSHAKE;
constexpr Level application_level = NGTCP2_ENCRYPTION_LEVEL_1RTT;
using CloseFrame = ngtcp2_ccerr;
constexpr auto set_transport_error = ngtcp2_ccerr_set_transport_error;
constexpr auto set_application_error = ngtcp2_ccerr_set_application_error;
constexpr auto complete_handshake = ngtcp2_conn_tls_handshake_completed;
constexpr auto decode_parameters = ngtcp2_conn_decode_and_set_remote_transport_params;
constexpr auto send_quantum = ngtcp2_conn_get_send_quantum;

inline std::string_view token_of(const ngtcp2_pkt_hd& header) {
  return text_of(header.token, header.tokenlen);
}

inline void set_retry_token(ngtcp2_settings& settings, std::string_view token) {
  settings.token = bytes_of(token);
  settings.tokenlen = token.size();
  settings.token_type = NGTCP2_TOKEN_TYPE_RETRY;
}

inline void set_original_id(ngtcp2_transport_params& parameters, std::string_view id) {
  parameters.original_dcid = native_id(id);
  parameters.original_dcid_present = 1;
}

inline int shut_down_reading(ngtcp2_conn* connection, std::int64_t stream, std::uint64_t code) {
  return ngtcp2_conn_shutdown_stream_read(connection, 0, stream, code);
}

inline int shut_down_writing(ngtcp2_conn* connection, std::int64_t stream, std::uint64_t code) {
  return ngtcp2_conn_shutdown_stream_write(connection, 0, stream, code);
}

template <auto Function>
int path_validation_callback(ngtcp2_conn* /*connection*/, std::uint32_t /*flags*/,
                             const ngtcp2_path* path, const ngtcp2_path* /*old_path*/,
                             ngtcp2_path_validation_result result, void* data) {
  return Function(path, result, data);
}

#else

using Level = ngtcp2_crypto_level;
constexpr Level initial_level = NGTCP2_CRYPTO_LEVEL_INITIAL;
constexpr Level handshake_level = NGTCP2_CRYPTO_LEVEL_HANDSHAKE;
constexpr Level application_level = NGTCP2_CRYPTO_LEVEL_APPLICATION;
using CloseFrame = ngtcp2_connection_close_error;
constexpr auto set_transport_error = ngtcp2_connection_close_error_set_transport_error;
constexpr auto set_application_error = ngtcp2_connection_close_error_set_application_error;
constexpr auto complete_handshake = ngtcp2_conn_handshake_completed;
constexpr auto decode_parameters = ngtcp2_conn_decode_remote_transport_params;
constexpr auto shut_down_reading = ngtcp2_conn_shutdown_stream_read;
constexpr auto shut_down_writing = ngtcp2_conn_shutdown_stream_write;

/// How many bytes may leave together. This version allows a round trip's worth, which on a short
/// path is much less than the millisecond's worth that its pacer and later versions let through.
inline std::size_t send_quantum(ngtcp2_conn* connection) {
  ngtcp2_conn_stat state;
  ngtcp2_conn_get_conn_stat(connection, &state);
  return std::max(state.send_quantum,
                  static_cast<std::size_t>(state.pacing_rate * NGTCP2_MILLISECONDS));
}

inline std::string_view token_of(const ngtcp2_pkt_hd& header) {
  return text_of(header.token.base, header.token.len);
}

inline void set_retry_token(ngtcp2_settings& settings, std::string_view token) {
  settings.token = {const_cast<std::uint8_t*>(bytes_of(token)), token.size()};
}

inline void set_original_id(ngtcp2_transport_params& parameters, std::string_view id) {
  parameters.original_dcid = native_id(id);
}

template <auto Function>
int path_validation_callback(ngtcp2_conn* /*connection*/, std::uint32_t /*flags*/,
                             const ngtcp2_path* path, ngtcp2_path_validation_result result,
                             void* data) {
  return Function(path, result, data);
}

#endif

}  // namespace baton::quic
