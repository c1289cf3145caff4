#pragma once

#include <list>
#include <string>
#include <vector>

#include "server/protocol/body.hpp"
#include "server/protocol/session.hpp"

namespace baton::protocol {

/// One HTTP/2 request and its reply.
struct Http2Stream {
  enum class State : std::uint8_t {
    head,     // Its header block is arriving.
    ready,    // It is to be answered, or it is parked.
    sending,  // Its body is going out.
    paused,   // By its pace.
    done,     // The reply is all queued, or has been cancelled.
  };

  struct FieldSize {
    std::size_t name;
    std::size_t value;
  };

  /// Keeps a field if requests have a use for it.
  void add_field(std::string_view name, std::string_view value, std::size_t max_head_size);
  /// Points the request at the fields, and sets `error` if they are not acceptable.
  void complete_head(std::size_t max_head_size);
  /// Makes it as new, but for its buffers.
  void clear();
  std::size_t buffer_size() const;

  std::int32_t id = 0;
  State state = State::head;
  int error = 0;              // A status.
  TimePoint since;            // Of its state, or of its last progress.
  std::size_t head_size = 0;  // As RFC 9113 §6.5.2 counts it.
  std::string field_text;     // Names and values, end to end.
  std::vector<FieldSize> field_sizes;
  Exchange exchange;
  Body body;
  std::uint64_t body_bytes_queued = 0;
  std::uint64_t output_end = 0;  // The position in the output after its last frame so far.
  std::list<Http2Stream>::iterator place;
};

}  // namespace baton::protocol
