#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/address.hpp"
#include "core/clock.hpp"
#include "core/wait.hpp"
#include "server/http/coding.hpp"

namespace baton::http {

class HostTable;
struct Site;

/// What is known about a request besides its bytes. It lasts through all tries at an answer.
struct RequestContext {
  /// The sites of its address. This keeps the config that it began with alive.
  std::shared_ptr<const HostTable> hosts;
  IpAddress client;
  const Site* tls_site = nullptr;  // Whose certificate the connection has. Null without TLS.
  bool sent_sni = true;            // Whether the client named a site in its TLS handshake.
  bool forwarded_https = false;    // Whether a trusted proxy says that the client used HTTPS.
  Wait wait;

  // The responder fills these in.
  const Site* site = nullptr;
  std::string user;
  Coding coding = Coding::identity;
  std::optional<Duration> hold_off;  // A rate's verdict, kept so that a second try is not counted.
};

}  // namespace baton::http
