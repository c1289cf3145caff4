#pragma once

#include <memory>

#include "server/http/body_source.hpp"
#include "server/http/exchange.hpp"
#include "server/http/response.hpp"
#include "server/net/endpoints.hpp"
#include "server/tls/stream.hpp"

namespace baton::net {

/// What a client's TLS handshake has settled.
struct Handshake {
  static std::unique_ptr<Handshake> of(const tls::Stream& stream) {
    return std::make_unique<Handshake>(
        Handshake{.site = &stream.site(),
                  .version = stream.version(),
                  .sent_sni = !stream.server_name().empty(),
                  .asked_for_certificate = stream.asked_for_certificate(),
                  .certificate = stream.client_certificate()});
  }

  const http::Site* site = nullptr;  // Whose certificate the connection has.
  std::string_view version;
  bool sent_sni = false;
  bool asked_for_certificate = false;
  std::shared_ptr<tls::ClientCertificate> certificate;
};

/// Who is at the other end of a connection, and where they came in.
struct Client {
  IpAddress address;
  std::shared_ptr<const Endpoint> endpoint;  // It keeps its config alive.
  std::unique_ptr<Handshake> tls;            // Null without TLS.

  /// Only meaningful once a request has arrived.
  bool is_plain_on_tls_port() const { return endpoint->purpose == config::Purpose::https && !tls; }
};

/// What answers the requests that connections bring. The calls are those of protocol::Handler.
/// `waker` is woken when a parked exchange, or a body that waits for the disk, can go on.
class Application {
 public:
  virtual http::Response* respond(http::Exchange& exchange, const Client& client, Waker& waker) = 0;
  virtual http::Response& refuse(http::Exchange& exchange, const Client& client, int status) = 0;
  virtual void finish(const http::Exchange& exchange, const Client& client,
                      std::uint64_t bytes_sent) = 0;
  virtual std::unique_ptr<http::BodySource> open_body(const Piece& piece, const Client& client,
                                                      Waker& waker) = 0;

 protected:
  ~Application() = default;
};

}  // namespace baton::net
