#include "server/protocol/http2/streams.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/invariant.hpp"

namespace baton::protocol::http2 {
namespace {

using State = Stream::State;

// Streams of one urgency go in order. One that is not incremental keeps its place for this long.
constexpr std::uint64_t bytes_per_place = 256 * 1024;
// A reply that has sent this much is probably a download, which no page is waiting for.
constexpr std::uint64_t long_reply = 1024 * 1024;

// For each request that is forwarded. At 100 ms from the client, that is 2.5 MB a second.
constexpr std::int64_t full_upload_window = 256 * 1024;
constexpr std::uint32_t uploads_at_full_speed = 4;

// curl drops a reply if the reset that ends its upload comes in the same read.
constexpr Duration time_to_read_reply = 200ms;

/// RFC 9218 §10: the lowest urgency goes first. The standard heap puts its greatest first.
bool goes_later(const Stream* a, const Stream* b) {
  return std::pair(a->priority.urgency, a->place) > std::pair(b->priority.urgency, b->place);
}

/// Those that are less urgent than the heap's first go before its equals, whose turn comes anyway.
Stream** longest_waiting(std::span<Stream*> heap) {
  const auto rank = [first = heap.front()](const Stream* stream) {
    return std::pair(stream->priority.urgency == first->priority.urgency,
                     stream->last_frame_number);
  };
  return &*std::ranges::min_element(heap, {}, rank);
}

/// What a frame earns for the streams that wait behind it: an eighth of the link, or else half.
std::uint64_t share_for_others(const Stream& sender, std::uint64_t size) {
  return sender.bytes_queued > long_reply ? size : size / 7;
}

/// With its own window open and its bytes at hand, the progress of other streams counts as its own.
bool is_waiting_for_turn(const Stream& stream) {
  return stream.state == State::sending && stream.window > 0 &&
         stream.body.stall() != Body::Stall::disk;
}

}  // namespace

Streams::Streams(Handler& handler, const config::Limits& limits, StreamPool& pool,
                 OutputQueue& output, FloodGuard& flood_guard)
    : handler_(handler), limits_(limits), pool_(pool), output_(output), flood_guard_(flood_guard) {}

Stream& Streams::open(std::uint32_t id, TimePoint now) {
  invariant(streams_.empty() || streams_.back()->id < id, "streams are kept in order of their ids");
  Stream& stream = *streams_.emplace_back(pool_.take());
  stream.id = id;
  stream.since = now;
  stream.window = initial_window_;
  ++open_count_;
  return stream;
}

Stream* Streams::find(std::uint32_t id) const {
  const auto found = std::partition_point(streams_.begin(), streams_.end(),
                                          [&](const auto& stream) { return stream->id < id; });
  const bool is_open =
      found != streams_.end() && (*found)->id == id && (*found)->state != State::closed;
  return is_open ? found->get() : nullptr;
}

void Streams::end_request(Stream& stream) {
  stream.request_ended = true;
  stream.exchange.request.body_size = stream.bytes_received;
  if (stream.state == State::replied) close(stream);
}

void Streams::close(Stream& stream) {
  invariant(stream.state != State::closed, "a stream is closed once");
  stream.state = State::closed;
  stream.body.clear();
  stream.exchange.cancel();
  std::string().swap(stream.upload);
  --open_count_;
}

void Streams::reset(std::uint32_t id, ErrorCode code, CloseReason reason, std::string_view detail) {
  handler_.report_close(Closed::stream, reason, detail);
  append_reset(output_, id, code);
  Stream* stream = find(id);
  if (stream == nullptr || !stream->request_ended) ignore(id);
  if (stream != nullptr) close(*stream);
}

void Streams::set_initial_window(std::int64_t size) {
  require(size <= max_window, "the initial window is too large", ErrorCode::flow_control_error);
  for (const auto& stream : streams_) {
    if (stream->state == State::closed) continue;
    if (is_waiting_for_turn(*stream)) stream->since = std::max(stream->since, last_data_);
    stream->window += size - initial_window_;
    require(stream->window <= max_window, "a window overflows", ErrorCode::flow_control_error);
  }
  initial_window_ = size;
}

void Streams::widen_connection_window(std::uint32_t increment) {
  window_ += increment;
  require(window_ <= max_window, "a window overflows", ErrorCode::flow_control_error);
}

void Streams::answer(TimePoint now) {
  now_ = now;
  for (const auto& stream : streams_) {
    if (stream->relay() != nullptr) upload(*stream);
    if (stream->state == State::ready && !stream->exchange.is_waiting()) respond(*stream);
  }
  queue_bodies();
  for (const auto& stream : streams_) {
    if (stream->relay() != nullptr || stream->awaits_backend) follow_backend(*stream);
    if (deadline_of(*stream) > now) continue;
    // The disk may have answered long ago, while it was the turn of other streams.
    if (stream->body.stall() == Body::Stall::disk) stream->body.available(1, now);
    if (deadline_of(*stream) <= now) time_out(*stream);
  }
}

void Streams::respond(Stream& stream) {
  if (stream.refusal != 0) {
    return queue_head(stream, handler_.refuse(stream.exchange, stream.refusal));
  }
  const bool was_forwarded = stream.relay() != nullptr;
  if (http::Response* response = handler_.respond(stream.exchange))
    return queue_head(stream, *response);
  if (!was_forwarded && stream.relay() != nullptr) start_forwarding(stream);
}

void Streams::start_forwarding(Stream& stream) {
  if (!stream.request_ended && !std::exchange(has_widened_upload_window_, true)) {
    append_window_update(output_, 0, uploads_at_full_speed * full_upload_window);
  }
  if (!stream.request_ended && !stream.exchange.request.field("expect").empty()) {
    append_headers(output_, stream.id, start_of_head(100), {}, false);
  }
  upload(stream);
}

void Streams::upload(Stream& stream) {
  if (stream.upload_ended || !stream.relay()->has_room()) return;
  progressed_ = progressed_ || !stream.upload.empty();
  stream.relay()->send(stream.upload, stream.upload_ended = stream.request_ended);
  stream.upload.clear();
  const std::int64_t owed = full_upload_window - stream.upload_window;
  if (stream.request_ended || owed < full_upload_window / 4) return;
  append_window_update(output_, stream.id, static_cast<std::uint32_t>(owed));
  stream.upload_window = full_upload_window;
}

/// A backend's body may end, or fail, after its last bytes have been queued.
void Streams::follow_backend(Stream& stream) {
  if (stream.awaits_backend) stream.since = now_;
  const bool is_sending = stream.state == State::sending;
  stream.awaits_backend =
      is_sending ? stream.body.waits_for_backend()
                 : stream.relay() != nullptr && !stream.exchange.context.wait.waiting();
  if (!is_sending || stream.relay() == nullptr) return;
  if (const auto failure = stream.body.failure()) {
    reset(stream.id, ErrorCode::internal_error, *failure, stream.exchange.request.target);
  } else if (stream.body.ends_after(0)) {
    append_frame(output_, FrameType::data, flag::end_stream, stream.id, {});
    stream.body.clear();
    note_queued(stream, 0);
  }
}

std::string Streams::start_of_head(int status) {
  // We never use the dynamic table, so its size can be 0 whatever the client allows, but a change
  // of that limit has to be answered (RFC 7541 §4.2).
  constexpr char table_size_0 = '\x20';
  constexpr char status_200 = '\x88';
  std::string start;
  if (std::exchange(owes_table_size_, false)) start += table_size_0;
  if (status == 200) {
    start += status_200;
  } else {
    http::append_field(start, http::FieldFormat::hpack, ":status", std::to_string(status));
  }
  return start;
}

void Streams::queue_head(Stream& stream, http::Response& response) {
  invariant(response.format == http::FieldFormat::hpack, "HTTP/2 replies have HPACK fields");
  stream.body.start(response, handler_);
  stream.state = State::sending;
  append_headers(output_, stream.id, start_of_head(response.status), response.fields,
                 stream.body.is_over());
  note_queued(stream, 0);
}

std::uint64_t Streams::sendable(const Stream& stream) const {
  const std::int64_t window = std::min(stream.window, window_);
  return window > 0 ? std::min(stream.body.left(), static_cast<std::uint64_t>(window)) : 0;
}

void Streams::queue_bodies() {
  std::array<Stream*, max_streams> heap;  // NOLINT(*-member-init): only the filled part is read.
  auto* end = heap.begin();
  std::uint64_t wanted = output_.size();
  for (const auto& stream : streams_) {
    if (sendable(*stream) == 0) continue;
    wanted += frame_header_size + sendable(*stream);
    *end++ = stream.get();
  }
  const std::size_t room =
      end != heap.begin() ? handler_.room(std::min<std::uint64_t>(wanted, max_batch_bytes)) : 0;
  std::make_heap(heap.begin(), end, goes_later);
  while (end != heap.begin() && output_.size() < room) {
    const bool is_shared_turn = owed_to_waiting_ >= max_frame_size;
    if (is_shared_turn) {
      std::iter_swap(longest_waiting({heap.begin(), end}), end - 1);
      std::make_heap(heap.begin(), --end, goes_later);
    } else {
      std::pop_heap(heap.begin(), end--, goes_later);
    }
    Stream& stream = **end;
    const std::size_t size = queue_frame(stream, room - output_.size());
    if (is_shared_turn) owed_to_waiting_ -= size;
    if (!is_shared_turn && end != heap.begin()) owed_to_waiting_ += share_for_others(stream, size);
    if (size > 0 && sendable(stream) > 0) std::push_heap(heap.begin(), ++end, goes_later);
  }
  has_more_ = end != heap.begin();
}

/// Returns how many bytes of its body the stream could send.
std::size_t Streams::queue_frame(Stream& stream, std::size_t room) {
  Body& body = stream.body;
  const bool had_its_bytes = body.stall() != Body::Stall::disk;
  const std::size_t size = std::min<std::uint64_t>(
      body.available(std::min<std::uint64_t>(sendable(stream), room), now_), max_frame_size);
  const FrameHeader header(FrameType::data, body.ends_after(size) ? flag::end_stream : 0, stream.id,
                           size);
  if (size > 0 && body.queue(output_, header.bytes(), size, now_)) {
    last_data_ = now_;
    note_queued(stream, size);
    return size;
  }
  if (had_its_bytes && body.stall() == Body::Stall::disk) stream.since = now_;
  if (const auto failure = body.failure()) {
    reset(stream.id, ErrorCode::internal_error, *failure, stream.exchange.request.target);
  }
  return 0;
}

void Streams::note_queued(Stream& stream, std::size_t body_bytes) {
  window_ -= static_cast<std::int64_t>(body_bytes);
  stream.window -= static_cast<std::int64_t>(body_bytes);
  stream.bytes_queued += body_bytes;
  stream.output_end = output_.appended();
  stream.last_frame_number = ++frame_count_;
  const bool has_used_place =
      stream.priority.is_incremental || stream.bytes_queued % bytes_per_place < body_bytes;
  if (stream.place == 0 || has_used_place) stream.place = frame_count_;
  stream.since = now_;
  flood_guard_.note_reply_frame(body_bytes);
  progressed_ = true;
  if (!stream.body.is_over()) return;
  stream.exchange.context.relay.reset();
  stream.state = State::replied;
  if (stream.request_ended) close(stream);
}

TimePoint Streams::deadline_of(const Stream& stream) const {
  if (stream.awaits_backend) return TimePoint::max();
  switch (stream.state) {
    case State::ready:
      return stream.since + limits_.send_timeout;
    case State::sending:
      if (is_waiting_for_turn(stream)) {
        return std::max(stream.since, last_data_) + limits_.send_timeout;
      }
      return stream.since + limits_.send_timeout;
    case State::replied:
      // We give no more window for a request's body, so a client that has used it up is stuck.
      if (stream.bytes_received >= default_window) return stream.since + time_to_read_reply;
      return stream.since + limits_.header_timeout;
    default:
      return TimePoint::max();
  }
}

TimePoint Streams::next_deadline() const {
  TimePoint nearest = TimePoint::max();
  for (const auto& stream : streams_) {
    nearest = std::min(nearest, deadline_of(*stream));
    if (stream->body.stall() == Body::Stall::pace && sendable(*stream) > 0) {
      nearest = std::min(nearest, stream->body.resume_at());
    }
  }
  return nearest;
}

void Streams::time_out(Stream& stream) {
  const std::string_view target = stream.exchange.request.target;
  if (stream.state == State::ready) {
    handler_.report_close(Closed::stream, CloseReason::server_timeout, target);
    queue_head(stream, handler_.refuse(stream.exchange, 503));
    has_more_ = true;
  } else if (stream.state == State::replied) {
    reset(stream.id, ErrorCode::no_error, CloseReason::request_body, target);  // §8.1.
  } else if (stream.body.stall() == Body::Stall::disk) {
    reset(stream.id, ErrorCode::internal_error, CloseReason::server_timeout, target);
  } else {
    reset(stream.id, ErrorCode::cancel, CloseReason::send_timeout, target);
  }
}

bool Streams::report_sent() {
  for (auto& stream : streams_) {
    if (stream->state == State::closed && stream->output_end <= output_.sent()) {
      finish(std::move(stream));
    }
  }
  std::erase(streams_, nullptr);
  return std::exchange(progressed_, false);
}

void Streams::finish(std::unique_ptr<Stream> stream) {
  if (stream->exchange.status != 0) {
    // Frames of several streams mingle, so after an abort this is a lower bound.
    const std::uint64_t unsent = stream->output_end - std::min(stream->output_end, output_.sent());
    handler_.finish(stream->exchange,
                    stream->bytes_queued - std::min(stream->bytes_queued, unsent));
  }
  pool_.put_back(std::move(stream));
}

void Streams::abandon() {
  for (auto& stream : streams_) {
    if (stream->state != State::closed) close(*stream);
    finish(std::move(stream));
  }
  streams_.clear();
}

std::size_t Streams::memory_size() const {
  std::size_t size = 0;
  for (const auto& stream : streams_) size += stream->memory_size();
  return size;
}

Holdings Streams::holdings() const {
  Holdings all;
  for (const auto& stream : streams_) {
    all.body_memory += stream->body.pinned_size();
    all.files += stream->body.holds_file() || stream->relay() != nullptr ? 1U : 0U;
    all.waits_for_server = all.waits_for_server ||
                           (stream->state == State::ready && stream->request_ended) ||
                           stream->body.stall() == Body::Stall::disk;
  }
  return all;
}

}  // namespace baton::protocol::http2
