#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/address.hpp"

namespace baton::net {

/// Reads a connection's first bytes: a PROXY header if one is due, and then just enough to tell
/// what the client speaks.
class Preface {
 public:
  enum class Next : std::uint8_t { more, error, tls, http1, http2 };

  struct Result {
    Next next = Next::more;
    /// What the client has sent past the PROXY header, or else the error. It lasts as long as both
    /// this and the bytes that were given.
    std::string_view rest;
    std::optional<IpAddress> client;  // From a PROXY header that has just ended.
  };

  explicit Preface(bool awaits_proxy_header) : awaits_proxy_header_(awaits_proxy_header) {}

  Result read(std::string_view bytes, bool is_tls_port);
  bool awaits_proxy_header() const { return awaits_proxy_header_; }
  /// Whether it holds bytes that it could not yet make sense of.
  bool is_midway() const { return !kept_.empty(); }

 private:
  std::string kept_;
  bool awaits_proxy_header_;
};

}  // namespace baton::net
