#pragma once

#include <openssl/bio.h>

#include <span>
#include <string>
#include <string_view>

#include "server/http/site.hpp"
#include "server/tls/context.hpp"

namespace baton::tls {

constexpr std::size_t max_record_size = 16 * 1024;

/// What becomes of OpenSSL's 34 KiB of record buffers between records.
enum class Buffers { kept, released };

/// One connection's TLS, as a filter between buffers. It never touches the socket.
/// Whatever it has to send, it appends to the `wire` of the call.
class Stream : Pinned {
 public:
  /// `context` and `hosts` must outlive this.
  Stream(const Context& context, const http::HostTable& hosts, Buffers buffers);

  struct Decrypted {
    std::size_t size = 0;
    bool ended = false;  // By close_notify or an error.
  };

  /// Takes all of `input`. `plain` must have room for that and one more record.
  Decrypted decrypt(std::string_view input, std::span<char> plain, std::string& wire);
  bool encrypt(std::string_view plain, std::string& wire);
  void close(std::string& wire);

  /// The site whose certificate was presented. Null until the handshake is complete.
  const http::Site* site() const { return site_; }
  bool speaks_http2() const;
  bool sent_sni() const;
  /// Whether OpenSSL holds its buffers for an unfinished handshake or record.
  bool is_midway() const;

  /// For SSL_CTX_set_cert_cb.
  static int choose_certificate(SSL* connection, void* data);

 private:
  static const BIO_METHOD* bio_method();
  const http::Site& named_site() const;

  const Context& context_;
  const http::HostTable& hosts_;
  Owned<SSL> native_;
  const http::Site* site_ = nullptr;
  bool failed_ = false;
  // During a call.
  std::string_view input_;
  std::string* wire_ = nullptr;
};

}  // namespace baton::tls
