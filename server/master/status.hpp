#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/master/acme/manager.hpp"
#include "server/master/checks.hpp"
#include "server/master/child.hpp"
#include "server/master/supervisor.hpp"

namespace baton::master {

using Children = std::map<WorkerId, std::unique_ptr<Child>>;

/// What the master remembers of its own life, across upgrades too.
struct History {
  TimePoint started;
  TimePoint last_change;
  std::string last_result;  // Empty before the first reload.

  void record(std::string result, TimePoint now) {
    last_result = std::move(result);
    last_change = now;
  }
  void describe(Record& state) {
    state.field("started", started).field("changed", last_change).field("result", last_result);
  }
};

/// The text of `baton -s status`.
std::string format_status(const History& history, const RootFaults& root_faults,
                          const std::vector<acme::Manager::State>& orders,
                          const Supervisor& supervisor, const Children& children, TimePoint now);

}  // namespace baton::master
