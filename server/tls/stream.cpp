#include "server/tls/stream.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <new>
#include <stdexcept>

namespace baton::tls {
namespace {

/// Clears OpenSSL's errors, or the next connection would be blamed for them.
std::string_view take_reason(std::string_view refusal) {
  const bool lacks_certificate = ERR_GET_REASON(ERR_peek_error()) == SSL_R_CERT_CB_ERROR;
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  if (lacks_certificate) return refusal;
  return reason != nullptr ? reason : "unknown error";
}

/// OpenSSL keeps both sides' ephemeral keys for as long as the connection, though only the
/// handshake needs them. They take up to 4 KB. Giving a key a type empties it: see
/// EVP_PKEY_set_type(3).
void clear_key_shares(SSL* connection) {
  EVP_PKEY* own = nullptr;
  EVP_PKEY* peers = nullptr;
  SSL_get_tmp_key(connection, &own);
  SSL_get_peer_tmp_key(connection, &peers);
  for (EVP_PKEY* key : {own, peers}) EVP_PKEY_set_type(Owned<EVP_PKEY>(key).get(), EVP_PKEY_X25519);
}

}  // namespace

const BIO_METHOD* Stream::bio_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "baton");
    BIO_meth_set_read_ex(made, [](BIO* bio, char* buffer, std::size_t size, std::size_t* count) {
      std::string_view& input = static_cast<Stream*>(BIO_get_data(bio))->input_;
      BIO_clear_retry_flags(bio);
      *count = input.copy(buffer, size);
      input.remove_prefix(*count);
      if (*count == 0) BIO_set_retry_read(bio);
      return *count > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(made,
                          [](BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
                            // No exception may pass through OpenSSL's frames.
                            try {
                              static_cast<Stream*>(BIO_get_data(bio))->wire_->append(bytes, size);
                            } catch (const std::bad_alloc&) {
                              return 0;
                            }
                            *count = size;
                            return 1;
                          });
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

Stream::Stream(Context& context, const http::HostTable& hosts)
    : context_(context), hosts_(&hosts), native_(SSL_new(context.native())) {
  BIO* bio = native_ ? BIO_new(bio_method()) : nullptr;
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(native_.get(), bio, bio);
  SSL_set_app_data(native_.get(), this);
  SSL_set_accept_state(native_.get());
}

const http::Site& Stream::site() const {
  return hosts_->find_or_first(server_name());
}

void Stream::introduce(Waker& waker, const IpAddress& client) {
  opening_->hello.waker = &waker;
  opening_->hello.client = client;
}

int Stream::read_hello(SSL* connection, int* /*alert*/, void* /*data*/) {
  const auto& stream = *static_cast<const Stream*>(SSL_get_app_data(connection));
  if (!stream.opening_) return SSL_CLIENT_HELLO_SUCCESS;
  const unsigned char* bytes = nullptr;
  std::size_t size = 0;
  stream.opening_->hello.offers_alpn =
      SSL_client_hello_get0_ext(connection, TLSEXT_TYPE_application_layer_protocol_negotiation,
                                &bytes, &size) == 1;
  return SSL_CLIENT_HELLO_SUCCESS;
}

int Stream::choose_certificate(SSL* connection, void* /*data*/) try {
  constexpr int later = -1;
  const auto& stream = *static_cast<const Stream*>(SSL_get_app_data(connection));
  if (!stream.opening_) return 0;
  const Context::Credentials& credentials = stream.context_.credentials();
  const config::Site& site = stream.site().config;
  Hello& hello = stream.opening_->hello;
  hello.name = stream.server_name();
  if (hello.wait.waiting()) return later;
  const Certificate* certificate = credentials.certificate(site, hello);
  if (certificate == nullptr) return hello.wait.waiting() ? later : 0;
  if (const auto authorities =
          site.client_ca ? credentials.authorities(*site.client_ca) : nullptr) {
    authorities->request_from(connection);
  }
  return certificate->install(connection) ? 1 : 0;
} catch (const std::exception&) {
  return 0;
}

/// A ticket holds none of a client's chain, so a site with `client_ca` has a full handshake each
/// time. That is for the client's sake: a request without a good certificate is refused anyway.
int Stream::judge_ticket(SSL* connection, SSL_SESSION* session, const unsigned char* /*key_name*/,
                         std::size_t /*key_name_size*/, int status, void* /*data*/) {
  const auto& stream = *static_cast<const Stream*>(SSL_get_app_data(connection));
  const bool is_open = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
  const char* name = is_open ? SSL_SESSION_get0_hostname(session) : nullptr;
  const bool may_resume =
      is_open && !stream.hosts_->find_or_first(name != nullptr ? name : "").config.client_ca;
  return may_resume ? SSL_TICKET_RETURN_USE_RENEW : SSL_TICKET_RETURN_IGNORE_RENEW;
}

bool Stream::asked_for_certificate() const {
  return SSL_get_verify_mode(native_.get()) != SSL_VERIFY_NONE;
}

Stream::Decrypted Stream::decrypt(std::string_view input, std::span<char> plain,
                                  std::string& wire) {
  bool resumes = opening_ && std::exchange(opening_->is_paused, false);
  const std::string joined = resumes ? std::exchange(opening_->unread, {}).append(input) : "";
  input_ = resumes ? joined : input;
  wire_ = &wire;
  Decrypted result;
  while (std::exchange(resumes, false) || !input_.empty() || SSL_pending(native_.get()) > 0) {
    std::size_t count = 0;
    const std::span<char> room = plain.subspan(result.size);
    if (SSL_read_ex(native_.get(), room.data(), room.size(), &count) == 1) {
      result.size += count;
      continue;
    }
    const int error = SSL_get_error(native_.get(), 0);
    if (error == SSL_ERROR_WANT_X509_LOOKUP) {
      pause(result);
      break;
    }
    result.ended = error != SSL_ERROR_WANT_READ;
    failed_ = result.ended && error != SSL_ERROR_ZERO_RETURN;
    if (failed_) result.error = take_reason(opening_ ? opening_->hello.refusal : "");
    break;
  }
  input_ = {};
  if (!is_established_ && (result.size > 0 || SSL_is_init_finished(native_.get()) == 1)) {
    is_established_ = true;
    opening_.reset();
    clear_key_shares(native_.get());
  }
  return result;
}

void Stream::pause(Decrypted& result) {
  result.ended = failed_ = input_.size() > max_record_size;
  if (failed_) result.error = "too much has come before the certificate";
  opening_->is_paused = !failed_;
  opening_->unread = input_;
}

void Stream::encrypt(std::string_view plain, std::string& wire) {
  wire_ = &wire;
  std::size_t count = 0;
  if (SSL_write_ex(native_.get(), plain.data(), plain.size(), &count) == 1) return;
  failed_ = true;
  throw std::runtime_error("cannot encrypt: " + take_error());
}

void Stream::close(std::string& wire) {
  wire_ = &wire;
  if (failed_ || !is_established_ || (SSL_get_shutdown(native_.get()) & SSL_SENT_SHUTDOWN) != 0) {
    return;
  }
  if (SSL_shutdown(native_.get()) < 0) ERR_clear_error();
}

std::string_view Stream::server_name() const {
  const char* name = SSL_get_servername(native_.get(), TLSEXT_NAMETYPE_host_name);
  return name != nullptr ? name : "";
}

std::string_view Stream::protocol() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(native_.get(), &name, &size);
  return {reinterpret_cast<const char*>(name), size};
}

std::size_t Stream::memory_size() const {
  constexpr std::size_t record_buffers = 2 * SSL3_RT_MAX_PACKET_SIZE;
  return !is_established_ || SSL_has_pending(native_.get()) == 1 ? record_buffers : 0;
}

}  // namespace baton::tls
