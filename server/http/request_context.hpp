#pragma once

#include <optional>
#include <string_view>

#include "core/address.hpp"
#include "core/clock.hpp"
#include "core/wait.hpp"
#include "server/http/coding.hpp"

namespace baton::http {

struct Site;

/// What is known about a request besides its bytes. It lasts through all tries at an answer.
struct RequestContext {
  IpAddress client;
  const Site* tls_site = nullptr;  // Whose certificate the connection has. Null without TLS.
  bool sent_sni = true;            // Whether the client named a site in its TLS handshake.
  bool forwarded_https = false;    // Whether a trusted proxy says that the client used HTTPS.
  Wait wait;

  // The responder fills these in.
  const Site* site = nullptr;
  std::string_view user;
  Coding coding = Coding::identity;
  std::optional<Duration> hold_off;  // A rate's verdict, kept so that a second try is not counted.
};

}  // namespace baton::http
