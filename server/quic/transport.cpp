#include "server/quic/transport.hpp"

#include <algorithm>
#include <array>

#include "server/quic/protection.hpp"
#include "server/quic/sender.hpp"

namespace baton::quic {
namespace {

// Three have a use (RFC 9114 §6.2), and clients open a few more to see them ignored.
constexpr std::uint64_t max_one_way_streams = 8;
// While a reply is silent, as an event stream may be, pings keep the client and its router from
// forgetting the connection. Browsers and routers do so after 30 s.
constexpr Duration ping_interval = 10s;

ngtcp2_settings settings_for(const Opening& opening, TimePoint now) {
  ngtcp2_settings settings;
  ngtcp2_settings_default(&settings);
  settings.initial_ts = timestamp(now);
  settings.cc_algo = NGTCP2_CC_ALGO_BBR;
  settings.max_tx_udp_payload_size = max_datagram_size;
  // A turn reads all before it sends, so an acknowledgement travels with the reply.
  settings.ack_thresh = 1;
  settings.handshake_timeout = UINT64_MAX;  // The connection keeps that limit.
  if (opening.original_id) set_retry_token(settings, token_of(opening.header));
  return settings;
}

ngtcp2_transport_params parameters_for(const Opening& opening, const config::Limits& limits) {
  ngtcp2_transport_params parameters;
  ngtcp2_transport_params_default(&parameters);
  parameters.initial_max_streams_bidi = protocol::max_streams;
  parameters.initial_max_streams_uni = max_one_way_streams;
  parameters.initial_max_stream_data_bidi_remote = protocol::first_upload_window;
  parameters.initial_max_stream_data_uni = protocol::first_upload_window;
  parameters.initial_max_data = protocol::connection_upload_window;
  // A client that moves often has several IDs in use, or about to be retired.
  parameters.active_connection_id_limit = 7;
  // This is only for a client that has gone, so the connection's own limits come first.
  parameters.max_idle_timeout = nanoseconds_in(
      std::max({limits.idle_timeout, limits.send_timeout, limits.header_timeout}) + ping_interval);
  set_original_id(parameters, opening.original_id.value_or(text_of(opening.header.dcid)));
  if (opening.original_id) {
    parameters.retry_scid = opening.header.dcid;
    parameters.retry_scid_present = 1;
  }
  return parameters;
}

std::int64_t signed_id(std::uint64_t id) {
  return static_cast<std::int64_t>(id);
}

}  // namespace

/// No exception may pass through ngtcp2's frames.
template <class Step>
int Transport::within_callback(void* transport, const Step& step) {
  Transport& self = *static_cast<Transport*>(transport);
  try {
    step(self);
    return 0;
  } catch (...) {
    self.failure_ = std::current_exception();
    return NGTCP2_ERR_CALLBACK_FAILURE;
  }
}

void Transport::rethrow_failure() {
  if (failure_) std::rethrow_exception(failure_);
}

int Transport::on_validation(const ngtcp2_path* path, ngtcp2_path_validation_result result,
                             void* data) {
  if (result != NGTCP2_PATH_VALIDATION_RESULT_SUCCESS) return 0;
  return within_callback(data,
                         [&](Transport& self) { self.owner_.on_move(Address::of(path->remote)); });
}

ngtcp2_callbacks Transport::make_callbacks() {
  ngtcp2_callbacks callbacks = protection_callbacks();
  callbacks.recv_client_initial = [](ngtcp2_conn* native, const ngtcp2_cid* id, void* data) {
    return within_callback(data, [&](Transport&) { install_initial_keys(native, text_of(*id)); });
  };
  callbacks.recv_crypto_data = [](ngtcp2_conn*, Level level, std::uint64_t,
                                  const std::uint8_t* bytes, std::size_t size, void* data) {
    return within_callback(
        data, [&](Transport& self) { self.owner_.receive_tls(level, text_of(bytes, size)); });
  };
  callbacks.handshake_completed = [](ngtcp2_conn*, void* data) {
    return within_callback(data, [](Transport& self) { self.owner_.on_established(); });
  };
  callbacks.get_new_connection_id = [](ngtcp2_conn*, ngtcp2_cid* id, std::uint8_t* token,
                                       std::size_t, void* data) {
    return within_callback(data, [&](Transport& self) {
      *id = native_id(self.owner_.add_id());
      std::ranges::copy(self.tokens_.for_reset(text_of(*id), self.local_), token);
    });
  };
  callbacks.remove_connection_id = [](ngtcp2_conn*, const ngtcp2_cid* id, void* data) {
    return within_callback(data, [&](Transport& self) { self.owner_.remove_id(text_of(*id)); });
  };
  callbacks.path_validation = path_validation_callback<on_validation>;
  add_stream_callbacks(callbacks);
  return callbacks;
}

/// ngtcp2 may close a stream that it never reported as open. Its `stream` is then null.
void Transport::add_stream_callbacks(ngtcp2_callbacks& callbacks) {
  static constexpr auto on_stream = [](void* data, void* stream, const auto& step) {
    if (stream == nullptr) return 0;
    return within_callback(data,
                           [&](Transport& self) { step(self, *static_cast<QuicStream*>(stream)); });
  };
  callbacks.stream_open = [](ngtcp2_conn* native, std::int64_t id, void* data) {
    return within_callback(data, [&](Transport& self) {
      check(ngtcp2_conn_set_stream_user_data(native, id,
                                             &self.streams_.open(static_cast<std::uint64_t>(id))));
    });
  };
  callbacks.recv_stream_data = [](ngtcp2_conn* native, std::uint32_t flags, std::int64_t,
                                  std::uint64_t, const std::uint8_t* bytes, std::size_t size,
                                  void* data, void* own) {
    // The connection gets its window back at once, for the sake of other streams.
    ngtcp2_conn_extend_max_offset(native, size);
    return on_stream(data, own, [&](Transport& self, QuicStream& stream) {
      self.account_.note_useful_packet();
      self.owner_.receive(stream, text_of(bytes, size), (flags & NGTCP2_STREAM_DATA_FLAG_FIN) != 0);
    });
  };
  callbacks.acked_stream_data_offset = [](ngtcp2_conn*, std::int64_t, std::uint64_t,
                                          std::uint64_t size, void* data, void* own) {
    return on_stream(data, own, [&](Transport& self, QuicStream& stream) {
      stream.output.note_acknowledged(size);
      self.has_progress_ = self.has_progress_ || stream.is_request();
    });
  };
  callbacks.extend_max_stream_data = [](ngtcp2_conn*, std::int64_t, std::uint64_t, void* data,
                                        void* own) {
    return on_stream(data, own, [](Transport& self, QuicStream& stream) {
      if (std::exchange(stream.is_blocked, false)) self.streams_.line_up(stream);
    });
  };
  callbacks.stream_reset = [](ngtcp2_conn*, std::int64_t, std::uint64_t, std::uint64_t, void* data,
                              void* own) {
    return on_stream(data, own,
                     [](Transport& self, QuicStream& stream) { self.owner_.on_reset(stream); });
  };
  callbacks.stream_close = [](ngtcp2_conn*, std::uint32_t, std::int64_t, std::uint64_t, void* data,
                              void* own) {
    return on_stream(data, own,
                     [](Transport& self, QuicStream& stream) { self.close_stream(stream); });
  };
}

Transport::Transport(Owner& owner, const Tokens& tokens, const Opening& opening,
                     std::string_view id, const config::Limits& limits, TimePoint now)
    : owner_(owner), tokens_(tokens), local_(opening.path.local), account_(now) {
  static const ngtcp2_callbacks callbacks = make_callbacks();
  const ngtcp2_settings settings = settings_for(opening, now);
  ngtcp2_transport_params parameters = parameters_for(opening, limits);
  std::ranges::copy(tokens.for_reset(id, local_), parameters.stateless_reset_token);
  parameters.stateless_reset_token_present = 1;
  const ngtcp2_cid own_id = native_id(id);
  const ngtcp2_path path = opening.path.native();
  ngtcp2_conn* made = nullptr;
  check(ngtcp2_conn_server_new(&made, &opening.header.scid, &own_id, &path, opening.header.version,
                               &callbacks, &settings, &parameters, library_memory_.native(), this));
  native_.reset(made);
}

void Transport::close_stream(QuicStream& stream) {
  owner_.on_close(stream);
  if (stream.is_request()) ngtcp2_conn_extend_max_streams_bidi(native(), 1);
  streams_.close(stream);
}

bool Transport::receive(const Path& path, std::string_view datagram, TimePoint now) {
  const std::uint64_t authentic_before = authentic_packet_count();
  const ngtcp2_path native_path = path.native();
  const int result = ngtcp2_conn_read_pkt(native(), &native_path, nullptr, bytes_of(datagram),
                                          datagram.size(), timestamp(now));
  rethrow_failure();
  if (result == NGTCP2_ERR_RETRY) return false;
  check(result);
  account_.charge(authentic_packet_count() - authentic_before, now);
  return true;
}

bool Transport::send(Socket& socket, TimePoint now) {
  if (expiry() <= now) check(ngtcp2_conn_handle_expiry(native(), timestamp(now)));
  if (streams_.has_requests() != keeps_alive_) {
    keeps_alive_ = !keeps_alive_;
    ngtcp2_conn_set_keep_alive_timeout(native(), keeps_alive_ ? nanoseconds_in(ping_interval) : 0);
  }
  is_writing_packet_ = true;
  const bool has_more = Sender(native(), streams_, account_, socket).run(local_, now);
  is_writing_packet_ = false;
  // Until a round trip has been measured, the pace would be that for a third of a second.
  if (ngtcp2_conn_get_handshake_completed(native()) != 0)
    ngtcp2_conn_update_pkt_tx_time(native(), timestamp(now));
  return has_more;
}

/// No state is kept afterwards. If this packet is lost, the client's next one gets a reset.
void Transport::send_close(Socket& socket, const Closure& closure, TimePoint now) {
  if (closure.frame == Closure::Frame::none || is_writing_packet_) return;
  CloseFrame frame{};
  const auto set =
      closure.frame == Closure::Frame::of_transport ? set_transport_error : set_application_error;
  set(&frame, closure.code, bytes_of(closure.detail), closure.detail.size());
  std::array<std::uint8_t, max_datagram_size> packet{};
  Path path{local_, local_};
  ngtcp2_path native_path = path.native();
  const ngtcp2_ssize size = ngtcp2_conn_write_connection_close(
      native(), &native_path, nullptr, packet.data(), packet.size(), &frame, timestamp(now));
  if (size > 0)
    socket.send(path, text_of(packet.data(), static_cast<std::size_t>(size)), packet.size());
}

TimePoint Transport::expiry() const {
  const ngtcp2_tstamp time = std::min<ngtcp2_tstamp>(ngtcp2_conn_get_expiry(native()), INT64_MAX);
  return TimePoint(std::chrono::nanoseconds(time));
}

std::size_t Transport::checked_memory_size() {
  library_memory_.check(streams_.outstanding());
  return library_memory_.size() + streams_.memory_size();
}

QuicStream& Transport::open_own_stream() {
  std::int64_t id = 0;
  protocol::http3::require(ngtcp2_conn_open_uni_stream(native(), &id, nullptr) == 0,
                           "the client allows no control stream",
                           protocol::http3::ErrorCode::general_protocol_error);
  QuicStream& stream = streams_.open(static_cast<std::uint64_t>(id));
  check(ngtcp2_conn_set_stream_user_data(native(), id, &stream));
  return stream;
}

void Transport::stop_reading(std::uint64_t id, protocol::http3::ErrorCode code) {
  check(shut_down_reading(native(), signed_id(id), static_cast<std::uint64_t>(code)));
}

void Transport::stop_writing(std::uint64_t id, protocol::http3::ErrorCode code) {
  check(shut_down_writing(native(), signed_id(id), static_cast<std::uint64_t>(code)));
}

void Transport::widen(std::uint64_t id, std::uint64_t increment) {
  check(ngtcp2_conn_extend_max_stream_offset(native(), signed_id(id), increment));
}

std::uint64_t Transport::window_of(std::uint64_t id) const {
  return ngtcp2_conn_get_max_stream_data_left(native(), signed_id(id));
}

Duration Transport::probe_timeout() const {
  return std::chrono::ceil<Duration>(std::chrono::nanoseconds(ngtcp2_conn_get_pto(native())));
}

}  // namespace baton::quic
