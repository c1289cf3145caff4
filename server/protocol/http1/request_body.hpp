#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "server/http/relay.hpp"
#include "server/protocol/http1/head.hpp"

namespace baton::protocol::http1 {

/// What is still to come of the last request's body. It is forwarded, or else skipped.
class RequestBody {
 public:
  RequestBody();
  ~RequestBody();

  void start(const Framing& framing);
  void clear() { start({}); }

  bool is_over() const { return left_ == 0 && !is_chunked_; }
  /// If not, its connection has to close after the reply.
  bool can_be_skipped() const;
  /// Returns how many of `available` bytes belong to a body that can be skipped.
  std::size_t skip(std::size_t available);

  /// Returns whether the client was waiting for "100 Continue", which the caller must then send.
  bool invite() { return std::exchange(awaits_invitation_, false); }
  /// From now on, all input belongs to it.
  void become_tunnel() {
    is_tunnel_ = true;
    left_ = UINT64_MAX;
  }
  bool is_tunnel() const { return is_tunnel_; }
  /// Tells the backend, once, that the client has closed its side.
  void end_tunnel(http::Relay& relay) {
    if (std::exchange(left_, 0) != 0) relay.send({}, true);
  }
  /// Passes on its part of `input`, and returns the size of that. Nothing if it is malformed.
  std::optional<std::size_t> forward(std::string_view input, http::Relay& relay);

 private:
  struct Chunks;

  std::uint64_t left_ = 0;
  bool is_chunked_ = false;
  bool is_tunnel_ = false;
  bool awaits_invitation_ = false;
  std::unique_ptr<Chunks> chunks_;
};

}  // namespace baton::protocol::http1
