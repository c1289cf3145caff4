#pragma once

#include "server/protocol/multiplex/stream.hpp"

namespace baton::protocol {

/// How one version of HTTP puts the replies of its streams on the wire.
class Framing {
 public:
  /// Why a stream ends early. After `none` its reply is whole, and only its request is cut.
  enum class Fault : std::uint8_t { none, of_server, of_client };

  virtual void queue_head(const Stream& stream, int status, std::string_view fields,
                          bool is_last) = 0;
  /// Takes `size` available bytes from the stream's body, or with 0 only ends it. If the file
  /// fails, it queues nothing and returns false.
  virtual bool queue_data(Stream& stream, std::size_t size, TimePoint now) = 0;
  virtual void queue_reset(const Stream& stream, Fault fault) = 0;
  /// Lets the client send more of its request's body.
  virtual void widen_upload(const Stream& stream, std::uint32_t increment) = 0;

  /// The most bytes of a body that one frame is to have.
  virtual std::size_t frame_size() const = 0;
  /// How many of `wanted` more bytes may be queued in this turn.
  virtual std::size_t room(std::uint64_t wanted) = 0;
  /// Positions in all that has been queued. A reply is logged once its end has been sent.
  virtual std::uint64_t queued_position() const = 0;
  virtual std::uint64_t sent_position() const = 0;

 protected:
  ~Framing() = default;
};

}  // namespace baton::protocol
