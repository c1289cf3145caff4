#pragma once

#include <array>
#include <string_view>

#include "core/address.hpp"
#include "server/ipc/stats.hpp"

namespace baton::observe {

/// Counts and logs the connections and streams that baton itself ends.
class CloseLog {
 public:
  explicit CloseLog(ipc::WorkerStats& stats) : stats_(stats) {}

  /// `detail` may be empty, and may hold a client's text.
  void add(ipc::Closed what, ipc::CloseReason reason, const IpAddress& client,
           std::string_view detail, TimePoint now);

 private:
  ipc::WorkerStats& stats_;
  // One for each reason, so that a common one cannot hide a rare one.
  std::array<log::Throttle, ipc::close_reasons.size()> throttles_;
};

}  // namespace baton::observe
