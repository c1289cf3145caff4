#pragma once

#include "core/cache.hpp"
#include "core/shared_jobs.hpp"
#include "server/http/backend.hpp"

namespace baton::access {

/// Checks Basic credentials (RFC 7617). The hashes are slow on purpose, so they run in a pool of
/// their own, and a good result is remembered for a minute.
class Passwords : Pinned {
 public:
  explicit Passwords(EventLoop& loop);

  http::Login log_in(const config::Users& users, std::string_view authorization, Wait& wait);

 private:
  struct Remembered {
    std::string_view user;
    TimePoint until;
  };

  EventLoop& loop_;
  SharedJobs jobs_;
  Cache<Remembered> remembered_;
  std::string key_;
};

}  // namespace baton::access
