#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/event_loop.hpp"
#include "server/master/checks.hpp"

namespace baton::master {

/// Keeps an eye on the roots of the running config, so that one that goes missing is logged and
/// shows in the metrics and in /readyz. Workers need no word of it: they look for every file anew.
class RootWatch : Pinned {
 public:
  /// `disk` must outlive this. After each look, `report` is told whether all roots are lost.
  RootWatch(EventLoop& loop, DiskGuard& disk, std::function<void(bool)> report);

  /// `known` are faults that the load has found and let pass.
  void watch(const config::Config& config, std::optional<User> user, const RootFaults& known);

  const RootFaults& faults() const { return faults_; }

 private:
  void poll();
  void note(const std::string& root, const RootFaults& found);
  bool has_lost_all() const { return !faults_.empty() && faults_.size() == roots_.size(); }

  EventLoop& loop_;
  DiskGuard& disk_;
  std::function<void(bool)> report_;
  Timer timer_;
  std::optional<User> user_;
  std::map<std::string, std::optional<TimePoint>> roots_;  // With since when each has been silent.
  RootFaults faults_;
  std::string last_in_rotation_;
};

}  // namespace baton::master
