#pragma once

#include <openssl/ssl.h>

#include <span>
#include <string>
#include <string_view>

#include "server/http/site.hpp"
#include "server/tls/context.hpp"

namespace baton::tls {

constexpr std::size_t max_record_size = 16 * 1024;

/// One connection's TLS, as a filter between buffers. It never touches the socket.
/// Whatever it has to send, it appends to the `wire` of the call.
class Stream : Pinned {
 public:
  /// `context` must outlive this, and `hosts` must stay until others are given.
  Stream(Context& context, const http::HostTable& hosts);
  void use_hosts(const http::HostTable& hosts) { hosts_ = &hosts; }
  /// Call this before any input. `waker` is woken when a paused handshake can go on.
  void introduce(Waker& waker, const IpAddress& client);
  /// Whether the handshake has stopped for want of its certificate.
  bool is_paused() const { return opening_ && opening_->is_paused; }
  /// If so, call decrypt(), with or without input.
  bool can_resume() const { return is_paused() && !opening_->hello.wait.waiting(); }

  struct Decrypted {
    std::size_t size = 0;
    bool ended = false;  // By close_notify or an error.
    std::string_view error;
  };

  /// Takes all of `input`. `plain` must have room for that and one more record.
  Decrypted decrypt(std::string_view input, std::span<char> plain, std::string& wire);
  /// Only after the handshake, and before any error. Throws if OpenSSL fails.
  void encrypt(std::string_view plain, std::string& wire);
  void close(std::string& wire);

  /// The site that the client named, or else the first. Its certificate is presented.
  const http::Site& site() const;
  bool is_established() const { return is_established_; }
  /// Empty if the client sent none.
  std::string_view server_name() const;
  SSL* native() const { return native_.get(); }
  /// Such as "TLSv1.3". The text is static.
  std::string_view version() const { return SSL_get_version(native_.get()); }
  bool asked_for_certificate() const;
  std::shared_ptr<ClientCertificate> client_certificate() const {
    return ClientCertificate::of(native_.get());
  }
  /// What ALPN has chosen, or empty.
  std::string_view protocol() const;
  /// What OpenSSL holds for an unfinished handshake or record.
  std::size_t memory_size() const;

  /// For SSL_CTX_set_client_hello_cb.
  static int read_hello(SSL* connection, int* alert, void* data);
  /// For SSL_CTX_set_cert_cb.
  static int choose_certificate(SSL* connection, void* data);
  /// For SSL_CTX_set_session_ticket_cb.
  static int judge_ticket(SSL* connection, SSL_SESSION* session, const unsigned char* key_name,
                          std::size_t key_name_size, int status, void* data);

 private:
  /// What only the handshake needs.
  struct Opening {
    Hello hello;
    bool is_paused = false;
    std::string unread;  // What came behind the ClientHello, such as early data.
  };

  void pause(Decrypted& result);
  static const BIO_METHOD* bio_method();

  const Context& context_;
  const http::HostTable* hosts_;
  Owned<SSL> native_;
  std::unique_ptr<Opening> opening_ = std::make_unique<Opening>();
  bool is_established_ = false;
  bool failed_ = false;
  // During a call.
  std::string_view input_;
  std::string* wire_ = nullptr;
};

}  // namespace baton::tls
