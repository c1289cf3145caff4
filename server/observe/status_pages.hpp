#pragma once

#include "core/shared_jobs.hpp"
#include "server/http/responder.hpp"

namespace baton::observe {

/// Answers on the [status] listener. Only the master has the figures of all workers, and it should
/// not face clients, so /metrics is fetched from it.
class StatusPages : Pinned {
 public:
  /// `master` is the channel to it, and must stay open.
  StatusPages(EventLoop& loop, http::Responder& responder, int master);

  /// Null if `wait` was parked.
  http::Response* respond(const http::Request& request, std::time_t now, Wait& wait);
  /// Empty makes it ready.
  void set_why_unready(std::string reason) { why_unready_ = std::move(reason); }

 private:
  http::Responder& responder_;
  int master_;
  SharedJobs jobs_;
  std::string why_unready_;
};

}  // namespace baton::observe
