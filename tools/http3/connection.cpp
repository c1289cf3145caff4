#include "tools/http3/connection.hpp"

#include <gnutls/crypto.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <vector>

namespace client {
namespace {

// This is Chromium's limit. Without one, a server could use loopback's 64 KiB datagrams.
constexpr std::size_t max_datagram = 1472;

#if NGTCP2_VERSION_NUM >= 0x010000
using CloseError = ngtcp2_ccerr;
constexpr auto application_close = NGTCP2_CCERR_TYPE_APPLICATION;

CloseError close_error_of(ngtcp2_conn* quic) {
  return *ngtcp2_conn_get_ccerr(quic);
}

void shut_stream(ngtcp2_conn* quic, StreamId stream, std::uint64_t code) {
  ngtcp2_conn_shutdown_stream(quic, 0, stream, code);
}
#else
using CloseError = ngtcp2_connection_close_error;
constexpr auto application_close = NGTCP2_CONNECTION_CLOSE_ERROR_CODE_TYPE_APPLICATION;

CloseError close_error_of(ngtcp2_conn* quic) {
  CloseError error;
  ngtcp2_conn_get_connection_close_error(quic, &error);
  return error;
}

void shut_stream(ngtcp2_conn* quic, StreamId stream, std::uint64_t code) {
  ngtcp2_conn_shutdown_stream(quic, stream, code);
}
#endif

void randomise(std::uint8_t* bytes, std::size_t size) {
  gnutls_rnd(GNUTLS_RND_NONCE, bytes, size);
}

ngtcp2_cid random_id(std::size_t size) {
  ngtcp2_cid id{.datalen = size};
  randomise(id.data, size);
  return id;
}

}  // namespace

Nanoseconds now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<Nanoseconds>(time.tv_sec) * NGTCP2_SECONDS +
         static_cast<Nanoseconds>(time.tv_nsec);
}

void poll_until(std::span<pollfd> descriptors, Nanoseconds deadline) {
  const Nanoseconds left = deadline - std::min(deadline, now());
  const timespec timeout{static_cast<time_t>(left / NGTCP2_SECONDS),
                         static_cast<long>(left % NGTCP2_SECONDS)};
  check_call(ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr), "ppoll");
}

// What the three libraries call.
struct Callbacks {
  static Connection& of(void* user) { return *static_cast<Connection*>(user); }

  static int outcome(Connection& self, nghttp3_ssize result) {
    if (result >= 0) return 0;
    self.cause_ = nghttp3_strerror(static_cast<int>(result));
    return NGTCP2_ERR_CALLBACK_FAILURE;
  }

  static int stream_data(ngtcp2_conn*, std::uint32_t flags, StreamId stream, std::uint64_t,
                         const std::uint8_t* bytes, std::size_t size, void* user, void* raw) {
    Connection& self = of(user);
    const bool is_last = (flags & NGTCP2_STREAM_DATA_FLAG_FIN) != 0;
    if (raw != nullptr) {
      self.on_data(stream, text_of(bytes, size));
      if (is_last) self.on_end(stream);
      return 0;
    }
    // The count leaves out the body, whose share of the windows is the subclass's to grant.
    const auto framing = nghttp3_conn_read_stream(self.http_.get(), stream, bytes, size, is_last);
    if (framing > 0) {
      self.grant(stream, static_cast<std::uint64_t>(framing));
      self.grant(-1, static_cast<std::uint64_t>(framing));
    }
    return outcome(self, framing);
  }

  static int acknowledged(ngtcp2_conn*, StreamId stream, std::uint64_t, std::uint64_t size,
                          void* user, void*) {
    return outcome(of(user), nghttp3_conn_add_ack_offset(of(user).http_.get(), stream, size));
  }

  static int stream_closed(ngtcp2_conn*, std::uint32_t, StreamId stream, std::uint64_t code,
                           void* user, void*) {
    const int result = nghttp3_conn_close_stream(of(user).http_.get(), stream, code);
    return outcome(of(user), result == NGHTTP3_ERR_STREAM_NOT_FOUND ? 0 : result);
  }

  static int stream_reset(ngtcp2_conn*, StreamId stream, std::uint64_t, std::uint64_t code,
                          void* user, void*) {
    of(user).on_reset(stream, code);
    return 0;
  }

  static int unblocked(ngtcp2_conn*, StreamId stream, std::uint64_t, void* user, void* raw) {
    if (raw != nullptr) of(user).outgoing_[stream].is_blocked = false;
    return outcome(of(user), nghttp3_conn_unblock_stream(of(user).http_.get(), stream));
  }

  static int retry(ngtcp2_conn* quic, const ngtcp2_pkt_hd* header, void* user) {
    of(user).on_retry();
    return ngtcp2_crypto_recv_retry_cb(quic, header, user);
  }

  static int stateless_reset(ngtcp2_conn*, const ngtcp2_pkt_stateless_reset*, void* user) {
    of(user).cause_ = "stateless reset";
    return 0;
  }

  static int new_id(ngtcp2_conn*, ngtcp2_cid* id, std::uint8_t* token, std::size_t size, void*) {
    *id = random_id(size);
    randomise(token, NGTCP2_STATELESS_RESET_TOKENLEN);
    return 0;
  }

  static ngtcp2_callbacks for_quic() {
    ngtcp2_callbacks all{};
    all.client_initial = ngtcp2_crypto_client_initial_cb;
    all.recv_crypto_data = ngtcp2_crypto_recv_crypto_data_cb;
    all.encrypt = ngtcp2_crypto_encrypt_cb;
    all.decrypt = ngtcp2_crypto_decrypt_cb;
    all.hp_mask = ngtcp2_crypto_hp_mask_cb;
    all.update_key = ngtcp2_crypto_update_key_cb;
    all.delete_crypto_aead_ctx = ngtcp2_crypto_delete_crypto_aead_ctx_cb;
    all.delete_crypto_cipher_ctx = ngtcp2_crypto_delete_crypto_cipher_ctx_cb;
    all.get_path_challenge_data = ngtcp2_crypto_get_path_challenge_data_cb;
    all.version_negotiation = ngtcp2_crypto_version_negotiation_cb;
    all.rand = [](std::uint8_t* bytes, std::size_t size, auto*) { randomise(bytes, size); };
    all.recv_stream_data = stream_data;
    all.acked_stream_data_offset = acknowledged;
    all.stream_close = stream_closed;
    all.stream_reset = stream_reset;
    all.extend_max_stream_data = unblocked;
    all.recv_retry = retry;
    all.recv_stateless_reset = stateless_reset;
    all.get_new_connection_id = new_id;
    return all;
  }

  static int field(nghttp3_conn*, StreamId stream, std::int32_t, nghttp3_rcbuf* name,
                   nghttp3_rcbuf* value, std::uint8_t, void* user, void*) {
    const nghttp3_vec key = nghttp3_rcbuf_get_buf(name);
    const nghttp3_vec text = nghttp3_rcbuf_get_buf(value);
    of(user).on_field(stream, text_of(key.base, key.len), text_of(text.base, text.len));
    return 0;
  }

  static int body(nghttp3_conn*, StreamId stream, const std::uint8_t* bytes, std::size_t size,
                  void* user, void*) {
    of(user).on_data(stream, text_of(bytes, size));
    return 0;
  }

  static int end(nghttp3_conn*, StreamId stream, void* user, void*) {
    of(user).on_end(stream);
    return 0;
  }

  static int goaway(nghttp3_conn*, StreamId first_refused, void* user) {
    of(user).on_goaway(first_refused);
    return 0;
  }

  static nghttp3_callbacks for_http() {
    nghttp3_callbacks all{};
    all.recv_header = field;
    all.recv_data = body;
    all.end_stream = end;
    all.shutdown = goaway;
    return all;
  }

  static nghttp3_ssize read_body(nghttp3_conn*, StreamId stream, nghttp3_vec* vectors, std::size_t,
                                 std::uint32_t* flags, void* user, void*) {
    Connection::Outgoing& body = of(user).outgoing_[stream];
    if (body.next == body.chunks.size()) return NGHTTP3_ERR_WOULDBLOCK;
    const std::string& chunk = body.chunks[body.next++];
    *vectors = {bytes_of(chunk), chunk.size()};
    if (body.has_last && body.next == body.chunks.size()) *flags |= NGHTTP3_DATA_FLAG_EOF;
    return chunk.empty() ? 0 : 1;
  }

  static int ticket(gnutls_session_t tls, unsigned, unsigned, unsigned, const gnutls_datum_t*) {
    of(static_cast<ngtcp2_crypto_conn_ref*>(gnutls_session_get_ptr(tls))->user_data).on_ticket();
    return 0;
  }
};

Connection::Connection(const Target& target)
    : target_(target), socket_(std::make_unique<UdpSocket>(target.options, "")), tls_(target) {
  ngtcp2_path_storage_zero(&path_);
  ngtcp2_path_copy(&path_.path, &socket_->path());
  start_quic();
  join_tls();
  start_http();
}

void Connection::start_quic() {
  ngtcp2_settings settings;
  ngtcp2_settings_default(&settings);
  settings.initial_ts = now();
  settings.handshake_timeout = 20 * NGTCP2_SECONDS;
  settings.no_pmtud = 1;
  ngtcp2_transport_params parameters;
  ngtcp2_transport_params_default(&parameters);
  parameters.initial_max_streams_uni = 3;
  parameters.initial_max_stream_data_uni = 1 << 16;
  parameters.initial_max_stream_data_bidi_local = target_.options.window;
  parameters.initial_max_data = target_.options.shared_window;
  parameters.max_udp_payload_size = max_datagram;
  parameters.active_connection_id_limit = 4;
  const ngtcp2_callbacks callbacks = Callbacks::for_quic();
  const ngtcp2_cid theirs = random_id(16);
  const ngtcp2_cid ours = random_id(8);
  ngtcp2_conn* made = nullptr;
  check(ngtcp2_conn_client_new(&made, &theirs, &ours, &path_.path, NGTCP2_PROTO_VER_V1, &callbacks,
                               &settings, &parameters, nullptr, this),
        "starting QUIC");
  quic_.reset(made);
}

void Connection::join_tls() {
  gnutls_session_t tls = tls_.native();
  reference_ = {[](auto* from) { return Callbacks::of(from->user_data).quic_.get(); }, this};
  gnutls_session_set_ptr(tls, &reference_);
  gnutls_handshake_set_hook_function(tls, GNUTLS_HANDSHAKE_NEW_SESSION_TICKET, GNUTLS_HOOK_POST,
                                     Callbacks::ticket);
  ngtcp2_conn_set_tls_native_handle(quic_.get(), tls);
}

void Connection::start_http() {
  nghttp3_settings settings;
  nghttp3_settings_default(&settings);
  const nghttp3_callbacks callbacks = Callbacks::for_http();
  nghttp3_conn* made = nullptr;
  check(nghttp3_conn_client_new(&made, &callbacks, &settings, nullptr, this), "starting HTTP/3");
  http_.reset(made);
}

Nanoseconds Connection::expiry() const {
  return is_closed_ ? UINT64_MAX : ngtcp2_conn_get_expiry(quic_.get());
}

void Connection::receive() {
  socket_->receive([this](UdpSocket::Datagram packet) {
    if (!is_closed_) read_packet(packet);
  });
}

void Connection::read_packet(std::span<const std::uint8_t> packet) {
  ngtcp2_conn* quic = quic_.get();
  const ngtcp2_pkt_info info{};
  const int error =
      ngtcp2_conn_read_pkt(quic, &path_.path, &info, packet.data(), packet.size(), now());
  if (error != 0) return fail(error);
  if (is_ready_ || ngtcp2_conn_get_handshake_completed(quic) == 0) return;
  is_ready_ = true;
  std::array<StreamId, 2> qpack{};
  for (StreamId& stream : qpack) {
    check(ngtcp2_conn_open_uni_stream(quic, &stream, nullptr), "opening a QPACK stream");
  }
  check(nghttp3_conn_bind_qpack_streams(http_.get(), qpack[0], qpack[1]), "starting QPACK");
  on_ready();
}

// A client sends little, so this one does not pace its packets.
void Connection::flush() {
  if (expiry() <= now()) {
    if (const int error = ngtcp2_conn_handle_expiry(quic_.get(), now())) fail(error);
  }
  while (!is_closed_ && send_packet()) {
  }
}

Connection::Piece Connection::next_piece() {
  Piece piece;
  if (!is_ready_ || ngtcp2_conn_get_max_data_left(quic_.get()) == 0) return piece;
  for (auto& [stream, out] : outgoing_) {
    if (!out.is_raw || out.is_blocked || out.next == out.chunks.size()) continue;
    const std::string& chunk = out.chunks[out.next];
    const bool is_last = out.has_last && out.next + 1 == out.chunks.size();
    return {stream, {bytes_of(chunk) + out.offset, chunk.size() - out.offset}, is_last, &out};
  }
  check(nghttp3_conn_writev_stream(http_.get(), &piece.stream, &piece.is_last, &piece.bytes, 1),
        "writing HTTP/3");
  return piece;
}

void Connection::advance(const Piece& piece, std::size_t size) {
  if (piece.raw == nullptr) {
    check(nghttp3_conn_add_write_offset(http_.get(), piece.stream, size), "advancing a stream");
  } else if (size == piece.bytes.len) {
    ++piece.raw->next;
    piece.raw->offset = 0;
  } else {
    piece.raw->offset += size;
  }
}

bool Connection::send_packet() {
  std::array<std::uint8_t, max_datagram> packet;
  const Nanoseconds time = now();
  for (;;) {
    const Piece piece = next_piece();
    const ngtcp2_vec bytes{piece.bytes.base, piece.bytes.len};
    const std::uint32_t flags =
        NGTCP2_WRITE_STREAM_FLAG_MORE | (piece.is_last ? NGTCP2_WRITE_STREAM_FLAG_FIN : 0);
    ngtcp2_ssize taken = -1;
    const ngtcp2_ssize size =
        ngtcp2_conn_writev_stream(quic_.get(), nullptr, nullptr, packet.data(), packet.size(),
                                  &taken, flags, piece.stream, &bytes, bytes.len > 0, time);
    if (taken >= 0) advance(piece, static_cast<std::size_t>(taken));
    if (size == NGTCP2_ERR_STREAM_DATA_BLOCKED || size == NGTCP2_ERR_STREAM_SHUT_WR ||
        size == NGTCP2_ERR_STREAM_NOT_FOUND) {
      if (piece.raw != nullptr) piece.raw->is_blocked = true;
      nghttp3_conn_block_stream(http_.get(), piece.stream);
    } else if (size != NGTCP2_ERR_WRITE_MORE) {
      if (size < 0) fail(static_cast<int>(size));
      if (size > 0) socket_->send({packet.data(), static_cast<std::size_t>(size)});
      return size > 0;
    }
  }
}

void Connection::fail(int error) {
  is_closed_ = true;
  if (!cause_.empty()) return on_closed(cause_, 0);
  if (error != NGTCP2_ERR_DRAINING) return on_closed(ngtcp2_strerror(error), 0);
  const CloseError theirs = close_error_of(quic_.get());
  on_closed(theirs.type == application_close ? "application" : "transport", theirs.error_code);
}

void Connection::close() {
  if (std::exchange(is_closed_, true)) return;
  const CloseError error{.type = application_close, .error_code = NGHTTP3_H3_NO_ERROR};
  std::array<std::uint8_t, max_datagram> packet;
  const ngtcp2_ssize size = ngtcp2_conn_write_connection_close(
      quic_.get(), nullptr, nullptr, packet.data(), packet.size(), &error, now());
  if (size > 0) socket_->send({packet.data(), static_cast<std::size_t>(size)});
}

StreamId Connection::request(const Fields& fields, bool has_body) {
  StreamId stream = -1;
  if (!is_ready_ || ngtcp2_conn_open_bidi_stream(quic_.get(), &stream, nullptr) != 0) return -1;
  std::vector<nghttp3_nv> pairs;
  pairs.reserve(fields.size());
  for (const auto& [name, value] : fields) {
    pairs.push_back({bytes_of(name), bytes_of(value), name.size(), value.size(), 0});
  }
  const nghttp3_data_reader reader{Callbacks::read_body};
  const int error = nghttp3_conn_submit_request(http_.get(), stream, pairs.data(), pairs.size(),
                                                has_body ? &reader : nullptr, nullptr);
  if (error == NGHTTP3_ERR_CONN_CLOSING) {
    // RFC 9114 §5.2 allows no request after a GOAWAY, which the caller may not have seen yet.
    cancel(stream, NGHTTP3_H3_REQUEST_CANCELLED);
    on_reset(stream, NGHTTP3_H3_REQUEST_REJECTED);
  } else {
    check(error, "making a request");
  }
  return stream;
}

StreamId Connection::open_raw(bool is_bidirectional) {
  const auto open = is_bidirectional ? ngtcp2_conn_open_bidi_stream : ngtcp2_conn_open_uni_stream;
  StreamId stream = -1;
  // The callbacks know a raw stream by its having user data.
  if (!is_ready_ || open(quic_.get(), &stream, this) != 0) return -1;
  outgoing_[stream].is_raw = true;
  return stream;
}

void Connection::write(StreamId stream, std::string_view bytes, bool is_last) {
  if (bytes.empty() && !is_last) return;
  outgoing_[stream].chunks.emplace_back(bytes);
  outgoing_[stream].has_last = is_last;
  nghttp3_conn_resume_stream(http_.get(), stream);
}

void Connection::cancel(StreamId stream, std::uint64_t code) {
  shut_stream(quic_.get(), stream, code);
}

void Connection::grant(StreamId stream, std::uint64_t size) {
  if (stream < 0) {
    ngtcp2_conn_extend_max_offset(quic_.get(), size);
  } else {
    ngtcp2_conn_extend_max_stream_offset(quic_.get(), stream, size);
  }
}

void Connection::rebind(const std::string& source) {
  socket_ = std::make_unique<UdpSocket>(target_.options, source);
}

bool Connection::migrate(const std::string& source) {
  auto other = std::make_unique<UdpSocket>(target_.options, source);
  if (ngtcp2_conn_initiate_immediate_migration(quic_.get(), &other->path(), now()) != 0)
    return false;
  socket_ = std::move(other);
  ngtcp2_path_copy(&path_.path, &socket_->path());
  return true;
}

bool Connection::update_key() {
  return ngtcp2_conn_initiate_key_update(quic_.get(), now()) == 0;
}

}  // namespace client
