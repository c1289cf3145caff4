#include "server/proxy/backend_relay.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "core/text.hpp"
#include "server/proxy/connector.hpp"

namespace baton::proxy {
namespace {

bool is_event_stream(const http::Relay::Head& head) {
  return std::ranges::any_of(head.fields, [](const auto& field) {
    return equals_ignoring_case(field.first, "content-type") &&
           field.second.starts_with("text/event-stream");
  });
}

}  // namespace

BackendRelay::BackendRelay(RelayWorkspace& workspace, std::shared_ptr<Pool> pool, Waker& client,
                           OutgoingHead head, const http::Rules& rules)
    : workspace_(workspace),
      pool_(std::move(pool)),
      client_(client),
      timeout_(rules.proxy_timeout),
      body_allowance_(rules.max_body),
      timer_(workspace.loop.timers(), [this] { time_out(); }),
      request_(std::move(head)),
      can_repeat_(request_.is_idempotent),
      parser_(request_.is_head, request_.asks_for_websocket) {
  note_progress();
}

void BackendRelay::send(std::string_view bytes, bool is_last) {
  if (is_over()) return;
  if (bytes.size() > body_allowance_) return fail({413, "body is over max_body"});
  body_allowance_ -= bytes.size();
  const bool is_chunk = request_.is_chunked && !bytes.empty();
  if (is_chunk) request_.bytes += fmt::format("{:x}\r\n", bytes.size());
  request_.bytes += bytes;
  if (is_chunk) request_.bytes += "\r\n";
  if (is_last && request_.is_chunked) request_.bytes += "0\r\n\r\n";
  request_ended_ = is_last;
  can_repeat_ = can_repeat_ && request_.bytes.size() <= upload_buffer_size;
  // A tunnel that the client has left must not stay for ever.
  if (is_last && is_tunnel()) may_be_silent_ = false;
  if (!bytes.empty() || is_last) note_progress();
  if (connection_) flush();
  if (!std::exchange(has_started_, true)) pool_->lend(*this, can_repeat_ && is_last);
}

void BackendRelay::use_connection(std::unique_ptr<BackendConnection> connection) {
  connection_ = std::move(connection);
  connection_->on_event = [this] { on_event(); };
  const bool had_room = has_room();
  flush();
  if (!had_room) client_.wake();
}

void BackendRelay::fail_to_connect(std::string_view cause) {
  if (cause == connect_timeout_cause) {
    return blame_backend(ipc::Total::backend_timeouts,
                         {504, "backend is silent", std::string(cause)});
  }
  blame_backend(ipc::Total::backends_unreachable,
                {502, "backend cannot be reached", std::string(cause)});
}

void BackendRelay::on_event() {
  flush();
  client_.wake();
}

/// A backend may answer and close without reading the body, so a failed write ends nothing.
void BackendRelay::flush() {
  net::Socket& socket = connection_->socket;
  if (!unsent().empty() && socket.can_send()) {
    const std::size_t count = socket.send(unsent(), false);
    sent_ += count;
    if (count > 0) note_progress();
    socket.watch();
  }
  if (!can_repeat_ && (unsent().empty() || sent_ >= upload_buffer_size))
    request_.bytes.erase(0, std::exchange(sent_, 0));
  if (is_tunnel() && request_ended_ && unsent().empty()) socket.shut_down();
}

void BackendRelay::receive() {
  while (connection_ && connection_->socket.may_have_input() && reply_.empty()) {
    const std::shared_ptr<SharedBytes>& buffer = workspace_.buffers.take();
    errno = 0;
    if (const std::size_t size = connection_->socket.receive(buffer->bytes).size()) {
      take(buffer, size);
    } else if (connection_->socket.input_ended()) {
      // A reset is reported only once, and a write may have met it first.
      return on_close(errno == 0 && (is_tunnel() || unsent().empty()));
    }
  }
}

/// A few bytes, such as an event, must not tie up a whole buffer until the client has them.
void BackendRelay::keep(std::string_view body, const std::shared_ptr<SharedBytes>& buffer) {
  if (body.size() < ReadBuffers::size / 4) {
    reply_ = copy_ = body;
  } else {
    reply_ = body;
    owner_ = buffer;
  }
}

void BackendRelay::take(const std::shared_ptr<SharedBytes>& buffer, std::size_t size) {
  can_repeat_ = false;
  const bool had_head = head() != nullptr;
  const auto [body, fault] = parser_.read(std::span(buffer->bytes).first(size));
  keep(body, buffer);
  if (!fault.empty()) {
    return blame_backend(ipc::Total::bad_backend_replies,
                         {502, "backend's reply is malformed", std::string(fault)});
  }
  if (head() == nullptr) return;
  if (!had_head) may_be_silent_ = is_tunnel() || is_event_stream(*head());
  if (!had_head && is_tunnel()) {
    request_ended_ = false;
    body_allowance_ = UINT64_MAX;
  }
  note_progress();
  if (!has_ended()) return;
  timer_.cancel();
  std::unique_ptr<BackendConnection> connection = std::move(connection_);
  if (parser_.keeps_connection() && request_ended_ && unsent().empty() && !request_.asks_to_close) {
    pool_->put_back(std::move(connection));
  }
}

void BackendRelay::on_close(bool is_orderly) {
  const bool was_stale = connection_->was_kept && !parser_.has_begun();
  connection_.reset();
  if (was_stale && std::exchange(can_repeat_, false)) {
    sent_ = 0;
    pool_->close_idle_connections();  // They have been idle for longer still.
    return pool_->lend(*this, false);
  }
  if (is_orderly) parser_.end_input();
  if (has_ended()) return timer_.cancel();
  blame_backend(ipc::Total::bad_backend_replies,
                {502, "backend closed the connection",
                 head() != nullptr ? "in the middle of its reply" : "with no reply"});
}

void BackendRelay::consume(std::size_t count) {
  reply_.remove_prefix(count);
  if (reply_.empty()) owner_.reset();
  if (is_over()) return;
  note_progress();
  // No event will tell again of what the socket already has.
  if (reply_.empty() && connection_ && connection_->socket.may_have_input()) client_.wake();
}

void BackendRelay::note_progress() {
  may_be_silent_ ? timer_.cancel() : timer_.start(timeout_);
}

void BackendRelay::time_out() {
  // How long a client may take to read is for its connection to say.
  if (!reply().empty()) return note_progress();
  if (connection_ && !request_ended_ && unsent().empty())
    return fail({408, "request's body stopped coming"});
  blame_backend(ipc::Total::backend_timeouts,
                {504, "backend is silent", "proxy_timeout has passed"});
}

void BackendRelay::blame_backend(ipc::Total count, Failure failure) {
  workspace_.stats[count].add();
  workspace_.reports.write(
      log::Level::error, workspace_.loop.now(),
      fmt::format("{}: {}: {}", pool_->backend(), failure.reason, failure.cause));
  fail(std::move(failure));
}

void BackendRelay::fail(Failure failure) {
  failure_ = std::move(failure);
  pool_->cancel(*this);
  connection_.reset();
  timer_.cancel();
  client_.wake();
}

std::size_t BackendRelay::memory_size() const {
  return sizeof *this + request_.bytes.capacity() + copy_.capacity() + parser_.memory_size();
}

}  // namespace baton::proxy
