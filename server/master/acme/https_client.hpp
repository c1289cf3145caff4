#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/tls/certificate.hpp"

namespace baton::master::acme {

/// Just enough of a client to open an account. It blocks, so only an order's process may use it.
class HttpsClient {
 public:
  struct Reply {
    int status = 0;
    std::map<std::string, std::string> fields;  // By name, in lower case.
    std::string body;
  };

  /// Trusts the certificates in `ca_file`, or those of the system if it is empty.
  explicit HttpsClient(const std::string& ca_file);

  /// A `body` is sent as a JWS. Throws if no reply comes.
  Reply send(std::string_view method, const std::string& url, std::string_view body = {}) const;

 private:
  tls::Owned<SSL_CTX> context_;
};

}  // namespace baton::master::acme
