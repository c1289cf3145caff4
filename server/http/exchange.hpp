#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/address.hpp"
#include "core/clock.hpp"
#include "core/wait.hpp"
#include "server/http/coding.hpp"
#include "server/http/relay.hpp"
#include "server/http/request.hpp"

namespace baton::tls {
class ClientCertificate;
}

namespace baton::http {

class HostTable;
class Rules;
class Site;

/// What is known about a request besides its bytes. It lasts through all tries at an answer.
struct RequestContext {
  using CountedRates = std::vector<std::pair<std::uint64_t, Duration>>;  // Verdicts, by rate's id.

  /// The sites of its address. This keeps the config that it began with alive.
  std::shared_ptr<const HostTable> hosts;
  IpAddress client;
  const Site* tls_site = nullptr;  // Whose certificate the connection has. Null without TLS.
  bool sent_sni = true;            // Whether the client named a site in its TLS handshake.
  bool was_asked_for_certificate = false;
  tls::ClientCertificate* certificate = nullptr;  // Only the worker looks inside.
  bool forwarded_https = false;  // Whether a trusted proxy says that the client used HTTPS.
  bool peer_is_trusted = false;  // Whether it is among trusted_proxies.
  Wait wait;
  std::vector<std::string>* trace = nullptr;  // For --explain: the files and rules that were tried.

  // The responder fills these in.
  const Site* site = nullptr;
  /// Those of the path that was asked for, or null outside any site. They last only until the
  /// responder's next call, but the routes that they point to last as long as `hosts`.
  const Rules* rules = nullptr;
  /// Why the request got its status: a fixed phrase. Empty for a file that was simply found.
  std::string_view reason;
  std::string_view access_log;  // That of `rules`, but it lasts as long as `hosts`.
  std::string user;
  Coding coding = Coding::identity;
  CountedRates counted_rates;    // Kept while it is parked, so that a second try is not counted.
  std::unique_ptr<Relay> relay;  // From when it is forwarded until the last of the reply is queued.
  std::shared_ptr<const Rules> relay_rules;  // Those by which it was forwarded.
};

/// One request, from its head until the last byte of its reply has left.
struct Exchange {
  /// Whether asking for its response now would be in vain.
  bool is_waiting() const {
    const Relay* relay = context.relay.get();
    return context.wait.waiting() ||
           (relay != nullptr && relay->head() == nullptr && relay->failure() == nullptr);
  }

  /// For a client that has gone. The backend may have acted on the request, so it is to be logged,
  /// with nginx's status for this.
  void cancel() {
    if (context.relay && status == 0) {
      status = 499;
      context.reason = "client left before the backend's reply";
    }
    context.relay.reset();
    context.wait = {};
  }

  Request request;

  // The protocol leaves these to whoever answers the request.
  RequestContext context;
  TimePoint started;
  int status = 0;
};

}  // namespace baton::http
