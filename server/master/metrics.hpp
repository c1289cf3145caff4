#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "core/record.hpp"
#include "server/ipc/stats.hpp"
#include "server/master/acme/manager.hpp"
#include "server/master/checks.hpp"

namespace baton::master {

/// The server's figures. The master keeps one with those of the workers that are gone, and adds the
/// living ones to a copy for each scrape, so no counter ever falls.
class Metrics {
 public:
  /// Where workers count each site of `config`. A name keeps its slot for as long as baton runs, so
  /// a reply is counted rightly even if its config has been replaced meanwhile.
  std::vector<std::uint64_t> slots_for(const config::Config& config);
  std::size_t slot_count() const { return sites_.size(); }

  void add_totals(const ipc::WorkerStats& stats, std::span<const ipc::SiteStats> sites);
  void add_gauges(const ipc::WorkerStats& stats);

  /// In Prometheus's text format.
  std::string render() const;

  void describe(Record& record);

  std::uint64_t credential_updates = 0;
  std::uint64_t reloads = 0;
  std::uint64_t failed_reloads = 0;
  std::uint64_t worker_restarts = 0;

 private:
  struct Site {
    std::string name;
    std::uint64_t bytes = 0;
    std::map<std::uint64_t, std::uint64_t> requests;  // By status.

    void describe(Record& record) {
      record.field("name", name).field("bytes", bytes);
      record.entries("requests", requests, "status", "count");
    }
  };

  std::uint64_t total(ipc::Total which) const {
    return totals_.at(static_cast<std::size_t>(which));
  }

  std::vector<Site> sites_{{"none"}};  // By slot.
  std::array<std::uint64_t, ipc::total_count> totals_{};
  std::array<std::uint64_t, ipc::duration_bounds.size() + 1> durations_{};
  std::array<std::array<std::uint64_t, ipc::max_close_reasons>, 2> closes_{};
  std::uint64_t workers_ = 0;
  std::uint64_t open_connections_ = 0;
  std::uint64_t cache_bytes_ = 0;
};

/// The metrics that say whether the certificates and roots of `config` are in order.
std::string render_health(const config::Config& config, const Credentials& credentials,
                          const RootFaults& root_faults,
                          const std::vector<acme::Manager::State>& orders);

}  // namespace baton::master
