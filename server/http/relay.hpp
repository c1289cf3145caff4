#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/pinned.hpp"
#include "core/shared_bytes.hpp"

namespace baton::http {

/// A request on its way to a backend, and the reply on its way back. Both bodies stream through
/// buffers of a bounded size. It keeps its own time limits, and wakes the request's connection
/// whenever there is room, input or a failure. Destroying it cancels the request.
class Relay : Pinned {
 public:
  using Fields = std::vector<std::pair<std::string_view, std::string_view>>;

  struct Head {
    int status = 0;
    /// Without those that are about the connection or the framing.
    Fields fields;
    std::optional<std::uint64_t> length;
    bool has_body = false;

    /// Whether both directions now carry a WebSocket's bytes.
    bool is_tunnel() const { return status == 101; }
  };

  struct Failure {
    int status = 0;
    std::string_view reason;  // As in RequestContext.
    std::string cause;
  };

  virtual ~Relay() = default;

  /// Whether send() may be called.
  virtual bool has_room() const = 0;
  /// Passes on a part of the request's body. Nothing at all is sent before the first call.
  virtual void send(std::string_view bytes, bool is_last) = 0;

  /// Reads more of the reply, unless some of its body is still to be consumed. Call this in each
  /// turn of the connection, so that bytes are read just before they are sent.
  virtual void receive() = 0;
  /// Null until it has come.
  virtual const Head* head() const = 0;
  /// The next bytes of the reply's body. They last until the next call that is not const.
  virtual std::string_view reply() const = 0;
  /// If this is not null, reply() lies in it, and stays there for as long as it is held.
  virtual const std::shared_ptr<const SharedBytes>& reply_owner() const = 0;
  virtual void consume(std::size_t count) = 0;
  /// Whether reply() has all that is left of a whole body.
  virtual bool has_ended() const = 0;
  /// Null unless the reply will never be whole.
  virtual const Failure* failure() const = 0;

  virtual std::size_t memory_size() const = 0;
};

}  // namespace baton::http
