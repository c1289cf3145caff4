#include "server/quic/handshake.hpp"

#include <openssl/crypto.h>

#include <array>

#include "core/text.hpp"
#include "server/quic/closure.hpp"

namespace baton::quic {
namespace {

// The largest ClientHello that OpenSSL takes.
constexpr std::size_t max_unread_size = 128 * 1024;

int handshake_slot() {
  static const int slot = SSL_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
  return slot;
}

/// §4.8.
[[noreturn]] void fail_with_alert(std::uint8_t alert, std::string_view detail) {
  throw Closure{Closure::Frame::of_transport, NGTCP2_CRYPTO_ERROR + alert,
                ipc::CloseReason::tls_error, detail};
}

std::string record_header(int content_type, std::size_t size) {
  return {static_cast<char>(content_type), '\3', '\3', static_cast<char>(size >> 8),
          static_cast<char>(size)};
}

std::string from_hex(std::string_view digits) {
  std::string bytes(digits.size() / 2, '\0');
  OPENSSL_hexstr2buf_ex(writable_bytes(bytes.data()), bytes.size(), nullptr,
                        std::string(digits).c_str(), '\0');
  return bytes;
}

}  // namespace

/// No exception may pass through OpenSSL's frames. After one, the callbacks do nothing more.
template <class Step>
bool Handshake::within_callback(const SSL* native, const Step& step) {
  Handshake& self = *static_cast<Handshake*>(SSL_get_ex_data(native, handshake_slot()));
  try {
    if (!self.failure_) step(self);
  } catch (...) {
    self.failure_ = std::current_exception();
  }
  return !self.failure_;
}

void Handshake::adapt(tls::Context& context) {
  context.offer_only("h3");
  SSL_CTX* native = context.native();
  SSL_CTX_set_min_proto_version(native, TLS1_3_VERSION);
  SSL_CTX_clear_options(native, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);  // §8.4.
  SSL_CTX_set_keylog_callback(native, [](const SSL* ssl, const char* line) {
    within_callback(ssl, [&](Handshake& self) { self.on_secret(line); });
  });
  SSL_CTX_set_msg_callback(
      native, [](int is_own, int, int type, const void* bytes, std::size_t size, SSL* ssl, void*) {
        if (is_own == 0) return;
        within_callback(ssl, [&](Handshake& self) {
          self.on_message(type, {static_cast<const char*>(bytes), size});
        });
      });
  const auto write_parameters = [](SSL* ssl, unsigned, unsigned, const std::uint8_t** bytes,
                                   std::size_t* size, X509*, std::size_t, int*, void*) {
    return within_callback(ssl,
                           [&](Handshake& self) {
                             std::array<std::uint8_t, 256> buffer{};
                             const ngtcp2_ssize count = ngtcp2_conn_encode_local_transport_params(
                                 self.connection_, buffer.data(), buffer.size());
                             check(count);
                             *size = static_cast<std::size_t>(count);
                             *bytes =
                                 bytes_of(self.own_parameters_ = text_of(buffer.data(), *size));
                           })
               ? 1
               : -1;
  };
  const auto read_parameters = [](SSL* ssl, unsigned, unsigned, const std::uint8_t* bytes,
                                  std::size_t size, X509*, std::size_t, int*, void*) {
    return within_callback(ssl,
                           [&](Handshake& self) {
                             check(decode_parameters(self.connection_, bytes, size));
                             self.has_parameters_ = true;
                           })
               ? 1
               : 0;
  };
  if (SSL_CTX_add_custom_ext(native, NGTCP2_TLSEXT_QUIC_TRANSPORT_PARAMETERS_V1,
                             SSL_EXT_CLIENT_HELLO | SSL_EXT_TLS1_3_ENCRYPTED_EXTENSIONS,
                             write_parameters, nullptr, nullptr, read_parameters, nullptr) != 1) {
    throw std::runtime_error("cannot set up TLS for QUIC: " + tls::take_error());
  }
}

Handshake::Handshake(ngtcp2_conn* connection, tls::Context& context, const http::HostTable& hosts)
    : connection_(connection), stream_(context, hosts) {
  if (SSL_set_ex_data(stream_.native(), handshake_slot(), this) != 1) throw std::bad_alloc();
}

void Handshake::receive(Level level, std::string_view bytes) {
  if (level != (record_key_ ? handshake_level : initial_level) || stream_.is_established()) {
    fail_with_alert(SSL_AD_UNEXPECTED_MESSAGE, "a message comes at the wrong time");
  }
  if (records_.size() + bytes.size() > max_unread_size)
    fail_with_alert(SSL_AD_RECORD_OVERFLOW, "the hello is too long");
  for (std::size_t at = 0; at < bytes.size(); at += tls::max_record_size) {
    add_record(level, bytes.substr(at, tls::max_record_size));
  }
}

/// RFC 8446 §5.1 to §5.3.
void Handshake::add_record(Level level, std::string_view bytes) {
  if (level == initial_level) {
    records_.append(record_header(SSL3_RT_HANDSHAKE, bytes.size())).append(bytes);
    return;
  }
  const std::string plain = std::string(bytes) + static_cast<char>(SSL3_RT_HANDSHAKE);
  const std::string header = record_header(SSL3_RT_APPLICATION_DATA, plain.size() + tag_size);
  std::string nonce = record_iv_;
  auto byte = nonce.rbegin();
  for (std::uint64_t number = record_number_++; number != 0; number >>= 8, ++byte)
    *byte = static_cast<char>(*byte ^ static_cast<char>(number));
  std::string sealed(plain.size() + tag_size, '\0');
  if (!seal(record_key_.get(), bytes_of(nonce), header, plain, writable_bytes(sealed.data()))) {
    throw std::runtime_error("cannot encrypt: " + tls::take_error());
  }
  records_.append(header).append(sealed);
}

void Handshake::proceed() {
  std::array<char, 1> no_data{};
  std::string wire;
  const tls::Stream::Decrypted result = stream_.decrypt(std::exchange(records_, {}), no_data, wire);
  if (failure_) std::rethrow_exception(failure_);
  if (result.ended) fail_with_alert(alert_, result.error);
  if (stream_.is_established()) complete_handshake(connection_);
}

void Handshake::on_message(int content_type, std::string_view message) {
  if (content_type == SSL3_RT_ALERT) alert_ = static_cast<std::uint8_t>(message.at(1));
  if (content_type != SSL3_RT_HANDSHAKE) return;
  const Level level = message.front() == SSL3_MT_SERVER_HELLO        ? initial_level
                      : message.front() == SSL3_MT_NEWSESSION_TICKET ? application_level
                                                                     : handshake_level;
  if (level == initial_level) check_hello();
  check(ngtcp2_conn_submit_crypto_data(connection_, level, bytes_of(message), message.size()));
}

/// §8.1 and §8.2.
void Handshake::check_hello() const {
  if (!has_parameters_)
    fail_with_alert(SSL_AD_MISSING_EXTENSION, "the client has no transport parameters");
  if (stream_.protocol().empty())
    fail_with_alert(SSL_AD_NO_APPLICATION_PROTOCOL, "the client does not offer HTTP/3");
}

/// A line is as in "SERVER_HANDSHAKE_TRAFFIC_SECRET client's-random secret".
void Handshake::on_secret(std::string_view line) {
  const std::string_view label = take_until(line, ' ');
  if (label.find("_TRAFFIC_SECRET") == label.npos || label.starts_with("CLIENT_EARLY")) return;
  const std::string secret = from_hex(line.substr(line.rfind(' ') + 1));
  const Suite& suite =
      Suite::of(SSL_CIPHER_get_protocol_id(SSL_get_current_cipher(stream_.native())));
  const Level level =
      label.ends_with("_HANDSHAKE_TRAFFIC_SECRET") ? handshake_level : application_level;
  const bool is_own = label.starts_with("SERVER");
  install_keys(connection_, suite, level, is_own, secret);
  if (level != handshake_level || is_own) return;
  record_key_ = suite.aead_for(secret, "key");
  record_iv_ = suite.expand(secret, "iv", 12);
}

}  // namespace baton::quic
