#pragma once

#include "core/cache.hpp"
#include "core/shared_jobs.hpp"
#include "server/http/services.hpp"

namespace baton::access {

/// Checks Basic credentials (RFC 7617). The hashes are slow on purpose, so they run in a pool of
/// their own, and a good result is remembered for a minute. Each wrong password is logged.
class Passwords : Pinned {
 public:
  explicit Passwords(EventLoop& loop);

  /// `users` is not used after this returns, but the result's name points into it.
  http::Login log_in(const config::Users& users, std::string_view authorization, Wait& wait);

 private:
  bool decode(std::string_view authorization);
  void verify(std::string_view name, std::string_view password, const std::string& hash,
              bool is_known, Wait& wait);

  EventLoop& loop_;
  SharedJobs jobs_;
  Cache<TimePoint> good_until_;
  std::string credentials_;  // "name:password"
  std::string key_;
  std::uint64_t checks_ = 0;
};

}  // namespace baton::access
