#pragma once

#include <gnutls/gnutls.h>

#include <string>
#include <string_view>

#include "tools/http3/calls.hpp"
#include "tools/http3/options.hpp"

namespace client {

// What all connections of a run share.
struct Target {
  explicit Target(const Options& given);

  const Options& options;
  Owned<gnutls_certificate_credentials_st> credentials{nullptr,
                                                       gnutls_certificate_free_credentials};
  Owned<gnutls_priority_st> priorities{nullptr, gnutls_priority_deinit};
};

// The TLS of one QUIC connection.
class TlsSession {
 public:
  explicit TlsSession(const Target& target);

  gnutls_session_t native() const { return session_.get(); }
  bool is_resumed() const;
  std::string_view certificate() const;
  // What a later connection needs to resume this session.
  std::string saved() const;

 private:
  Owned<gnutls_session_int> session_{nullptr, gnutls_deinit};
};

}  // namespace client
