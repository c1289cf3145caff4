#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "config/config.hpp"
#include "server/protocol/multiplex/stream.hpp"
#include "server/protocol/session.hpp"

namespace baton::protocol {

/// Makes a worker's sessions. An idle HTTP/1 connection gives its session back, so it holds no
/// buffer, and the next request on any connection finds one that is warm.
class Sessions : Pinned {
 public:
  /// `limits` must outlive this.
  explicit Sessions(const config::Limits& limits) : limits_(limits) {}

  /// `protocol` is as ALPN names it, or empty for HTTP/1. `handler` must outlive the result.
  std::unique_ptr<Session> open(std::string_view protocol, Handler& handler);
  /// For a session that has been abandoned.
  void put_back(std::unique_ptr<Session> session);

 private:
  const config::Limits& limits_;
  std::vector<std::unique_ptr<Session>> spares_;
  StreamPool streams_;
};

}  // namespace baton::protocol
