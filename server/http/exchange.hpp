#pragma once

#include "core/clock.hpp"
#include "server/http/request.hpp"
#include "server/http/request_context.hpp"

namespace baton::http {

/// One request, from its head until the last byte of its reply has left.
struct Exchange {
  Request request;

  // The protocol leaves these to whoever answers the request.
  RequestContext context;
  TimePoint started;
  int status = 0;
};

}  // namespace baton::http
