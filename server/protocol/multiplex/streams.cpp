#include "server/protocol/multiplex/streams.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/invariant.hpp"

namespace baton::protocol {
namespace {

using State = Stream::State;
using Fault = Framing::Fault;

// Streams of one urgency go in order. One that is not incremental keeps its place for this long.
constexpr std::uint64_t bytes_per_place = 256 * 1024;
// A reply that has sent this much is probably a download, which no page is waiting for.
constexpr std::uint64_t long_reply = 1024 * 1024;

// About what a frame adds to the bytes of a body.
constexpr std::size_t frame_overhead = 9;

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

Streams::Streams(Handler& handler, const config::Limits& limits, StreamPool& pool, Framing& framing,
                 FloodGuard& flood_guard)
    : handler_(handler),
      limits_(limits),
      pool_(pool),
      framing_(framing),
      flood_guard_(flood_guard) {}

Stream& Streams::open(std::uint64_t id, TimePoint now) {
  // Over QUIC a request can overtake another.
  auto place = streams_.end();
  while (place != streams_.begin() && place[-1]->id > id) --place;
  Stream& stream = **streams_.insert(place, pool_.take());
  stream.id = id;
  stream.since = now;
  ++open_count_;
  return stream;
}

Stream* Streams::find(std::uint64_t id) const {
  const auto found = std::partition_point(streams_.begin(), streams_.end(),
                                          [&](const auto& stream) { return stream->id < id; });
  const bool is_open =
      found != streams_.end() && (*found)->id == id && (*found)->state != State::closed;
  return is_open ? found->get() : nullptr;
}

std::string_view Streams::end_head(Stream& stream, std::size_t size, TimePoint now) {
  const bool is_too_large = size > limits_.header_size;
  if (const std::string_view fault = stream.head.fault(); !is_too_large && !fault.empty())
    return fault;
  stream.refusal = stream.head.fill(stream.exchange.request);
  stream.exchange.request.body_size = stream.head.content_length();
  if (is_too_large) stream.refusal = stream.exchange.request.target.empty() ? 414 : 431;
  if (stream.refusal != 0) {
    handler_.report_close(Closed::stream, CloseReason::bad_request,
                          http::reason_phrase(stream.refusal));
  }
  stream.priority =
      early_priority_.first == stream.id ? early_priority_.second : stream.head.priority();
  stream.state = State::ready;
  stream.since = now;
  return {};
}

std::string_view Streams::receive_body(Stream& stream, std::string_view bytes, std::size_t cost) {
  stream.bytes_received += bytes.size();
  if (stream.bytes_received > stream.head.content_length().value_or(UINT64_MAX))
    return "a body is longer than it says";
  if (stream.state != State::ready && stream.relay() == nullptr) return {};
  stream.upload_window -= static_cast<std::int64_t>(cost);
  stream.upload += bytes;
  if (!bytes.empty() && stream.relay() != nullptr) flood_guard_.note_upload_frame();
  return {};
}

std::string_view Streams::end_request(Stream& stream) {
  if (stream.head.content_length().value_or(stream.bytes_received) != stream.bytes_received) {
    return "a body is not as long as it says";
  }
  stream.request_ended = true;
  stream.exchange.request.body_size = stream.bytes_received;
  if (stream.state == State::replied) close(stream);
  return {};
}

void Streams::prioritise(std::uint64_t id, Priority priority) {
  Stream* stream = find(id);
  if (stream == nullptr || stream->state == State::head) {
    early_priority_ = {id, priority};
  } else {
    stream->priority = priority;
  }
}

void Streams::cancel(Stream& stream) {
  const bool was_answered = stream.state != State::ready;
  close(stream);
  if (!was_answered) flood_guard_.charge_cancellation();
}

void Streams::close(Stream& stream) {
  invariant(stream.state != State::closed, "a stream is closed once");
  stream.state = State::closed;
  stream.body.clear();
  stream.exchange.cancel();
  std::string().swap(stream.upload);
  --open_count_;
}

void Streams::reset(Stream& stream, Fault fault, CloseReason reason) {
  handler_.report_close(Closed::stream, reason, stream.exchange.request.target);
  framing_.queue_reset(stream, fault);
  close(stream);
}

void Streams::set_window(Stream& stream, std::int64_t size) const {
  if (is_waiting_for_turn(stream)) stream.since = std::max(stream.since, last_data_);
  stream.window = size;
}

void Streams::answer(TimePoint now, bool holds) {
  now_ = now;
  for (const auto& stream : streams_) {
    if (stream->relay() != nullptr) {
      upload(*stream);
      stream->relay()->receive();
    }
    if (!holds && stream->state == State::ready && !stream->exchange.is_waiting()) respond(*stream);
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
  if (!stream.request_ended && !stream.exchange.request.field("expect").empty()) {
    framing_.queue_head(stream, 100, {}, false);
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
  framing_.widen_upload(stream, static_cast<std::uint32_t>(owed));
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
    reset(stream, Fault::of_server, *failure);
  } else if (stream.body.ends_after(0)) {
    framing_.queue_data(stream, 0, now_);
    note_queued(stream, 0);
  }
}

void Streams::queue_head(Stream& stream, http::Response& response) {
  stream.body.start(response, handler_);
  stream.state = State::sending;
  framing_.queue_head(stream, response.status, response.fields, stream.body.is_over());
  note_queued(stream, 0);
}

std::uint64_t Streams::sendable(const Stream& stream) const {
  const std::int64_t window = std::min(stream.window, window_);
  return window > 0 ? std::min(stream.body.left(), static_cast<std::uint64_t>(window)) : 0;
}

void Streams::queue_bodies() {
  std::array<Stream*, max_streams> heap;  // NOLINT(*-member-init): only the filled part is read.
  auto* end = heap.begin();
  std::uint64_t wanted = 0;
  for (const auto& stream : streams_) {
    if (sendable(*stream) == 0) continue;
    wanted += frame_overhead + sendable(*stream);
    *end++ = stream.get();
  }
  std::size_t room = end != heap.begin() ? framing_.room(wanted) : 0;
  const std::size_t frame_size = framing_.frame_size();
  std::make_heap(heap.begin(), end, goes_later);
  while (end != heap.begin() && room > 0) {
    const bool is_shared_turn = owed_to_waiting_ >= frame_size;
    if (is_shared_turn) {
      std::iter_swap(longest_waiting({heap.begin(), end}), end - 1);
      std::make_heap(heap.begin(), --end, goes_later);
    } else {
      std::pop_heap(heap.begin(), end--, goes_later);
    }
    Stream& stream = **end;
    const std::size_t size = queue_frame(stream, room);
    if (size > 0) room -= std::min(room, frame_overhead + size);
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
      body.available(std::min<std::uint64_t>(sendable(stream), room), now_), framing_.frame_size());
  if (size > 0 && framing_.queue_data(stream, size, now_)) {
    last_data_ = now_;
    note_queued(stream, size);
    return size;
  }
  if (had_its_bytes && body.stall() == Body::Stall::disk) stream.since = now_;
  if (const auto failure = body.failure()) {
    reset(stream, Fault::of_server, *failure);
  }
  return 0;
}

void Streams::note_queued(Stream& stream, std::size_t body_bytes) {
  window_ -= static_cast<std::int64_t>(body_bytes);
  stream.window -= static_cast<std::int64_t>(body_bytes);
  stream.bytes_queued += body_bytes;
  stream.output_end = framing_.queued_position();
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
    case State::head:
      return stream.since + limits_.header_timeout;
    case State::ready:
      return stream.since + limits_.send_timeout;
    case State::sending:
      if (is_waiting_for_turn(stream)) {
        return std::max(stream.since, last_data_) + limits_.send_timeout;
      }
      return stream.since + limits_.send_timeout;
    case State::replied:
      // We give no more window for a request's body, so a client that has used it up is stuck.
      if (stream.bytes_received >= first_upload_window) return stream.since + time_to_read_reply;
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
  if (stream.state == State::head) {
    reset(stream, Fault::of_client, CloseReason::header_timeout);
  } else if (stream.state == State::ready) {
    handler_.report_close(Closed::stream, CloseReason::server_timeout,
                          stream.exchange.request.target);
    queue_head(stream, handler_.refuse(stream.exchange, 503));
    has_more_ = true;
  } else if (stream.state == State::replied) {
    reset(stream, Fault::none, CloseReason::request_body);  // RFC 9113 §8.1.
  } else if (stream.body.stall() == Body::Stall::disk) {
    reset(stream, Fault::of_server, CloseReason::server_timeout);
  } else {
    reset(stream, Fault::of_client, CloseReason::send_timeout);
  }
}

bool Streams::report_sent() {
  const std::uint64_t sent = framing_.sent_position();
  for (auto& stream : streams_) {
    if (stream->state == State::closed && stream->output_end <= sent) {
      finish(std::move(stream));
    }
  }
  std::erase(streams_, nullptr);
  return std::exchange(progressed_, false);
}

void Streams::finish(std::unique_ptr<Stream> stream) {
  if (stream->exchange.status != 0) {
    // Frames of several streams mingle, so after an abort this is a lower bound.
    const std::uint64_t unsent =
        stream->output_end - std::min(stream->output_end, framing_.sent_position());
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

}  // namespace baton::protocol
