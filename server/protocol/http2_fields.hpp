#pragma once

#include <nghttp2/nghttp2.h>

#include <span>

#include "server/http/response.hpp"

namespace baton::protocol {

/// The head of a response as nghttp2 takes it. The result points into `response`, and lasts until
/// the next call.
std::span<const nghttp2_nv> to_http2_fields(const http::Response& response);

}  // namespace baton::protocol
