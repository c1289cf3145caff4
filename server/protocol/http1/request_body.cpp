#include "server/protocol/http1/request_body.hpp"

#include <llhttp.h>

#include <algorithm>
#include <string>

namespace baton::protocol::http1 {
namespace {

// Past this, closing is cheaper than reading a body that has no use.
constexpr std::uint64_t max_skipped_body = 1024 * 1024;

}  // namespace

/// llhttp, just after the head of a chunked request. Extensions and trailers are dropped.
struct RequestBody::Chunks {
  Chunks() {
    llhttp_settings_init(&callbacks);
    callbacks.on_body = [](llhttp_t* state, const char* at, std::size_t size) {
      static_cast<Chunks*>(state->data)->decoded.append(at, size);
      return 0;
    };
    callbacks.on_message_complete = [](llhttp_t*) -> int { return HPE_PAUSED; };
    llhttp_init(&parser, HTTP_REQUEST, &callbacks);
    parser.data = this;
    constexpr std::string_view head = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    llhttp_execute(&parser, head.data(), head.size());
  }

  llhttp_settings_t callbacks{};
  llhttp_t parser{};
  std::string decoded;
};

RequestBody::RequestBody() = default;
RequestBody::~RequestBody() = default;

void RequestBody::start(const Framing& framing) {
  left_ = framing.body_size;
  is_chunked_ = framing.is_chunked;
  awaits_invitation_ = framing.expects_continue && !is_over();
  is_tunnel_ = false;
  chunks_.reset();
}

bool RequestBody::can_be_skipped() const {
  return !is_chunked_ && !awaits_invitation_ && left_ <= max_skipped_body;
}

std::size_t RequestBody::skip(std::size_t available) {
  const std::size_t count = std::min<std::uint64_t>(left_, available);
  left_ -= count;
  return count;
}

std::optional<std::size_t> RequestBody::forward(std::string_view input, http::Relay& relay) {
  if (!is_chunked_) {
    const std::size_t count = skip(input.size());
    relay.send(input.substr(0, count), is_over());
    return count;
  }
  if (!chunks_) chunks_ = std::make_unique<Chunks>();
  chunks_->decoded.clear();
  const llhttp_errno_t result =
      input.empty() ? HPE_OK : llhttp_execute(&chunks_->parser, input.data(), input.size());
  if (result != HPE_OK && result != HPE_PAUSED) return std::nullopt;
  is_chunked_ = result == HPE_OK;
  relay.send(chunks_->decoded, !is_chunked_);
  return is_chunked_
             ? input.size()
             : static_cast<std::size_t>(llhttp_get_error_pos(&chunks_->parser) - input.data());
}

}  // namespace baton::protocol::http1
