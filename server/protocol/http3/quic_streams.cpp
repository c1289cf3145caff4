#include "server/protocol/http3/quic_streams.hpp"

#include <algorithm>
#include <utility>

namespace baton::protocol::http3 {
namespace {

template <class Streams>
auto place_of(Streams& streams, std::uint64_t id) {
  return std::partition_point(streams.begin(), streams.end(),
                              [&](const auto& each) { return each->id < id; });
}

}  // namespace

QuicStream& QuicStreams::open(std::uint64_t id) {
  QuicStream& stream = **streams_.insert(place_of(streams_, id), std::make_unique<QuicStream>());
  stream.id = id;
  request_count_ += stream.is_request() ? 1U : 0U;
  return stream;
}

QuicStream* QuicStreams::find(std::uint64_t id) const {
  const auto found = place_of(streams_, id);
  return found != streams_.end() && (*found)->id == id ? found->get() : nullptr;
}

void QuicStreams::close(QuicStream& stream) {
  if (stream.is_in_line) {
    line_.erase(
        std::find(line_.begin() + static_cast<std::ptrdiff_t>(first_), line_.end(), &stream));
  }
  request_count_ -= stream.is_request() ? 1U : 0U;
  streams_.erase(place_of(streams_, stream.id));
}

void QuicStreams::line_up(QuicStream& stream) {
  if (stream.is_in_line || stream.is_blocked) return;
  line_.erase(line_.begin(), line_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_, 0)));
  line_.push_back(&stream);
  stream.is_in_line = true;
}

void QuicStreams::pass() {
  line_[first_++]->is_in_line = false;
}

std::size_t QuicStreams::unsent() const {
  std::size_t size = 0;
  for (std::size_t i = first_; i < line_.size(); ++i) size += line_[i]->output.unsent();
  return size;
}

std::size_t QuicStreams::outstanding() const {
  std::size_t size = 0;
  for (const auto& stream : streams_) size += stream->output.size();
  return size;
}

std::size_t QuicStreams::memory_size() const {
  std::size_t size = 0;
  for (const auto& stream : streams_) {
    size += sizeof *stream + stream->reader.memory_size() + stream->output.memory_size();
  }
  return size;
}

std::size_t QuicStreams::pinned_size() const {
  std::size_t size = 0;
  for (const auto& stream : streams_) size += stream->output.pinned_size();
  return size;
}

}  // namespace baton::protocol::http3
