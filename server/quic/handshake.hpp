#pragma once

#include <exception>
#include <memory>
#include <string>

#include "server/quic/protection.hpp"
#include "server/tls/stream.hpp"

namespace baton::quic {

/// TLS for one QUIC connection (RFC 9001). OpenSSL 3.0 has no interface for QUIC, so it is made to
/// run as it does over TCP. It gets the client's messages wrapped in records, and its callbacks for
/// tracing and key logging give away its own messages and its secrets. Its records are thrown away.
class Handshake : Pinned {
 public:
  /// Turns a context into one for these handshakes.
  static void adapt(tls::Context& context);

  /// `connection` and `context` must outlive this, and `hosts` must stay until others are given.
  Handshake(ngtcp2_conn* connection, tls::Context& context, const http::HostTable& hosts);

  /// Keeps the bytes of a CRYPTO frame for proceed().
  void receive(Level level, std::string_view bytes);
  /// Whether proceed() has something to work on.
  bool can_proceed() const {
    return stream_.is_paused() ? stream_.can_resume() : !records_.empty();
  }
  /// Gives the connection the messages and keys that follow. Throws Closure.
  void proceed();

  tls::Stream& stream() { return stream_; }
  const tls::Stream& stream() const { return stream_; }

 private:
  template <class Step>
  static bool within_callback(const SSL* native, const Step& step);
  void on_message(int content_type, std::string_view message);
  void on_secret(std::string_view line);
  void check_hello() const;
  void add_record(Level level, std::string_view bytes);

  ngtcp2_conn* connection_;
  tls::Stream stream_;
  std::string records_;
  std::string own_parameters_;
  bool has_parameters_ = false;
  // For the records of the handshake level.
  Cipher record_key_;
  std::string record_iv_;
  std::uint64_t record_number_ = 0;
  std::uint8_t alert_ = SSL_AD_INTERNAL_ERROR;
  std::exception_ptr failure_;
};

}  // namespace baton::quic
